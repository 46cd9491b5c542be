# Makes shaderc build sooner. Most of its time goes to the headers and templates that its files share.

# SPIRV-Tools lists those headers, but precompiles them only for Visual Studio.
set(tools "${CMAKE_SOURCE_DIR}/spirv-tools/source")
cmake_language(DEFER CALL target_precompile_headers
    SPIRV-Tools-static PRIVATE "${tools}/pch_source.h")
cmake_language(DEFER CALL target_precompile_headers
    SPIRV-Tools-opt PRIVATE "${tools}/opt/pch_source_opt.h")

# Other systems have other files, and so other batches than these.
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
    return()
endif()

set(libraries SPIRV-Tools-static SPIRV-Tools-opt glslang shaderc_util)
cmake_language(DEFER CALL set_target_properties
    ${libraries} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 30)

# These clash with others of their batch, in the version of `shaderc-sys` that Cargo.lock names.
set(built_alone
    "${CMAKE_SOURCE_DIR}/glslang/SPIRV/SpvBuilder.cpp"
    "${tools}/opt/basic_block.cpp"
    "${tools}/opt/canonicalize_ids_pass.cpp"
    "${tools}/opt/copy_prop_arrays.cpp"
    "${tools}/opt/instruction.cpp"
    "${tools}/opt/ir_context.cpp"
    "${tools}/opt/local_single_block_elim_pass.cpp"
    "${tools}/opt/local_single_store_elim_pass.cpp"
    "${tools}/opt/mem_pass.cpp"
    "${tools}/opt/pass.cpp"
    "${tools}/opt/reduce_load_size.cpp"
    "${tools}/spirv_reducer_options.cpp"
    "${tools}/val/validate_ray_tracing_reorder.cpp")
cmake_language(DEFER CALL set_source_files_properties
    ${built_alone} TARGET_DIRECTORY ${libraries} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
