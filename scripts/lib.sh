# shellcheck shell=bash
# What the scripts share: finding and installing the tools that they need. Source it.

# shellcheck disable=SC2034 # The scripts that source this file use it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dev=${XDG_CACHE_HOME:-$HOME/.cache}/vkrun-dev

say() { printf '%s\n' "$*" >&2; }

die() {
    say "error: $*"
    exit 1
}

has() { command -v "$1" >/dev/null; }

in_ci() { [[ -n ${CI:-} && $CI != false ]]; }

# Most of the tests' time goes to the drivers' compilers, which huge pages make a tenth faster.
use_huge_pages() { export GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=4194304; }

# Prints a heading, runs the command, and says how long it took. Steps share the cores, so only the
# processor time shows what one costs.
step() {
    local TIMEFORMAT="== $1: %0R s (processor: %0U s user, %0S s system)"
    say "== $1"
    time "${@:2}"
}

# Runs two commands at once, for work that leaves a core idle. The first one's output is shown after
# the second's. It is stopped if the second fails.
# Usage: side_by_side FUNCTION COMMAND [ARGUMENT...]
side_by_side() (
    local log job status=0
    log=$(mktemp)
    # Job control gives it a process group of its own.
    set -m
    "$1" </dev/null &>"$log" &
    job=$!
    set +m
    # shellcheck disable=SC2064 # The variables are gone by then.
    trap "kill -- -$job 2>/dev/null || true; rm -f '$log'" EXIT
    "${@:2}"
    wait "$job" || status=$?
    cat "$log" >&2
    ((status == 0)) || die "$1 failed"
)

# What scripts/run needs, as Debian and Ubuntu name it. Rust links with gcc.
system_packages=(gcc libc6-dev libvulkan1 mesa-vulkan-drivers vulkan-validationlayers glslc)

name_packages_elsewhere() {
    say "vkrun uses a Vulkan loader, a driver, the validation layer, glslc and SPIRV-Tools."
    say "Only on Debian and Ubuntu are they installed for you. Elsewhere the packages are:"
    say "  Fedora: vulkan-loader mesa-vulkan-drivers vulkan-validation-layers glslc spirv-tools"
    say "  Arch:   vulkan-icd-loader vulkan-swrast vulkan-validation-layers shaderc spirv-tools"
    say "  macOS:  molten-vk vulkan-loader vulkan-validationlayers shaderc spirv-tools (Homebrew)"
    say "  Windows: the Vulkan SDK"
}

# Installs those of the named Debian packages that are missing, and says so first.
install_packages() {
    if ! has apt-get || ! has dpkg-query; then
        name_packages_elsewhere
        return
    fi
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "Installing with apt-get: ${missing[*]}"
    if ((EUID != 0)); then
        has sudo || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq </dev/null >&2
    # Ubuntu 22.04 has no glslc, for one. Go on without: whatever needs it says what is missing.
    local offered=()
    for package in "${missing[@]}"; do
        if apt-cache show "$package" 2>/dev/null | grep '^Version:' >/dev/null; then
            offered+=("$package")
        else
            say "warning: this release has no package $package"
        fi
    done
    ((${#offered[@]})) || return 0
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${offered[@]}" </dev/null >&2
}

# Makes the Python environment $dev/NAME, unless it has been made with the same packages.
# Usage: python_environment NAME REQUIREMENT...
python_environment() {
    local prefix=$dev/$1
    shift
    [[ $(cat "$prefix/requirements" 2>/dev/null) != "$*" ]] || return 0
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    python3 -m venv --clear "$prefix"
    "$prefix/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@" </dev/null >&2
    echo "$*" >"$prefix/requirements"
}

# Makes the conda-forge environment $dev/NAME, unless FILE is in it already.
# Usage: conda_environment NAME FILE PACKAGE...
conda_environment() {
    local prefix=$dev/$1 file=$2 client
    shift 2
    [[ ! -e $prefix/$file ]] || return 0
    for client in micromamba mamba conda; do
        has "$client" || continue
        say "Installing from conda-forge into $prefix: $*"
        rm -rf "$prefix"
        "$client" create -q -y -p "$prefix" --override-channels -c conda-forge "$@" </dev/null >&2 ||
            { rm -rf "$prefix" && return 1; }
        return 0
    done
    say "conda-forge's $* cannot be installed: micromamba, mamba or conda is not on the PATH."
    return 1
}

# A recent shaderc. It has an environment of its own, since beside the validation layer it can be
# held to older SPIR-V tools, whose optimiser rejects the newest capabilities.
install_newer_shaderc() { conda_environment shaderc bin/glslc shaderc; }

# A recent lavapipe, loader, validation layer and shaderc. Fails where they cannot be had.
install_newer() {
    if [[ $(uname -s) != Linux ]]; then
        say "conda-forge's lavapipe and validation layer are used on Linux only."
        return 1
    fi
    conda_environment lavapipe lib/libVkLayer_khronos_validation.so \
        mesa-lavapipe libvulkan-loader vulkan-validation-layers && install_newer_shaderc
}

# Whether the tests can use those. A developer may go without them, but CI may not.
has_newer() {
    install_newer && return 0
    ! in_ci || die "CI must test on conda-forge's driver too"
    return 1
}

# The build is fixed, because the perplexities in crates/llm/tests/data are of the files that it makes.
install_llama_cpp() { conda_environment llama.cpp bin/llama-quantize 'llama.cpp=9222=cpu_mkl*'; }

# Slang's makers publish slangc on PyPI, inside their package for PyTorch.
slang=$dev/slang/slangtorch/bin

install_slang() {
    [[ ! -x $slang/slangc ]] || return 0
    python3 -m pip --version &>/dev/null || install_packages python3-pip
    say "Unpacking slangc from PyPI into $dev/slang"
    python3 -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
        --no-deps --no-compile --upgrade --target "$dev/slang" slangtorch==1.3.22 </dev/null >&2 &&
        chmod +x "$slang/slangc"
}

# Prints apt sources for this Debian release and its security updates, on the mirrors that the machine
# itself uses. With the argument `backports`, it adds those.
debian_sources() {
    local codename
    # shellcheck source=/dev/null
    codename=$(source /etc/os-release && echo "${VERSION_CODENAME:-}")
    # shellcheck disable=SC2016 # These are apt's own variables.
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' 'Component: main' |
        awk -v release="$codename" -v suite="$1" '
            seen[$2]++ { next }
            $2 == release || $2 == release "-security" { print "deb", $0, "main" }
            $2 == release && suite == "backports" { print "deb", $1, release "-backports main" }'
}

# Unpacks Debian packages into $dev/NAME, unless that exists. apt works on package lists of its own,
# so this needs no root, and the system's packages and sources stay as they are. SUITE is `release`
# or `backports`. Remove the folder to get the current versions.
# Usage: unpack_packages NAME SUITE PACKAGE...
unpack_packages() (
    local prefix=$dev/$1 suite=$2 work archive
    shift 2
    [[ ! -d $prefix ]] || return 0
    if ! has apt-get || ! has dpkg-deb; then
        say "Debian's $* cannot be fetched: this system has no apt-get."
        return 1
    fi
    say "Unpacking from Debian into $prefix: $*"
    mkdir -p "$dev" && work=$(mktemp -d "$prefix.XXXXXX") && cd "$work" || return 1
    trap 'rm -rf "$work"' EXIT
    mkdir -p lists/partial cache no-sources
    debian_sources "$suite" >sources.list
    # The system's hooks for an update would rebuild its own caches.
    cat >apt.conf <<CONF
#clear APT::Update;
APT::Sandbox::User "$(id -un)";
Acquire::Retries "3";
Dir::Etc::SourceList "$work/sources.list";
Dir::Etc::SourceParts "$work/no-sources";
Dir::State::Lists "$work/lists";
Dir::Cache "$work/cache";
CONF
    local apt=(apt-get -qq --config-file apt.conf) release=()
    [[ $suite == release ]] || release=(--target-release 'a=*-backports')
    # With a list missing, apt would take an older version from another.
    "${apt[@]}" --error-on=any update </dev/null >&2 || return 1
    "${apt[@]}" "${release[@]}" download "$@" </dev/null >&2 || return 1
    for archive in ./*.deb; do
        dpkg-deb --extract "$archive" files || return 1
    done
    # Another run may have finished first.
    mv -T files "$prefix" 2>/dev/null || [[ -d $prefix ]]
)

# Chromium ships SwiftShader, and a validation layer that is newer than any packaged by itself.
chromium=$dev/chromium/usr/lib/chromium

install_swiftshader() { unpack_packages chromium release chromium-common; }

install_newest_layer() {
    local manifest=$dev/chromium/layers/validation.json
    [[ ! -e $manifest ]] || return 0
    install_swiftshader &&
        python3 "$root/scripts/layer_manifest.py" --at-least 1.4.364 \
            "$chromium/libVkLayer_khronos_validation.so" "$manifest"
}

# AMD's driver, and the library that stands in for the kernel's. The other libraries that it links
# come with the system's own mesa-vulkan-drivers.
install_radv() {
    unpack_packages radv backports mesa-vulkan-drivers mesa-drm-shim libdrm2 libdrm-amdgpu1 || return 1
    local source=$root/scripts/no_kernel_timelines.c library=$dev/radv/no_kernel_timelines.so
    [[ ! $library -nt $source ]] || return 0
    gcc -shared -fPIC -Wall -Werror "$source" -o "$library.$$" \
        -Wl,--no-as-needed "$dev"/radv/usr/lib/*/libdrm.so.2 && mv "$library.$$" "$library"
}

# GCN 4, an integrated GCN 5, RDNA 2, and RDNA 3, which has cooperative matrices.
# shellcheck disable=SC2034 # The scripts that source this file use it.
radv_chips=(polaris10 renoir navi21 navi31)
