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

# Prints a heading, runs the command, and says how long it took.
step() {
    local title=$1 start=$SECONDS
    shift
    say "== $title"
    "$@"
    say "== $title: $((SECONDS - start)) s"
}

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
