# SPIRV-Tools lists the headers that all its files share, but precompiles them only for Visual Studio.
# This does so for any compiler, since parsing them is much of the time that shaderc takes to build.
set(shared_headers "${CMAKE_SOURCE_DIR}/spirv-tools/source")
cmake_language(DEFER CALL target_precompile_headers
    SPIRV-Tools-static PRIVATE "${shared_headers}/pch_source.h")
cmake_language(DEFER CALL target_precompile_headers
    SPIRV-Tools-opt PRIVATE "${shared_headers}/opt/pch_source_opt.h")
