// Preloaded by scripts/radv. Mesa's drm-shim claims timeline semaphores, but answers a query of
// their value with whatever was in the caller's variable. This denies them, so that RADV keeps the
// values itself, as it does on older kernels.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>

enum { DRM_CAP_SYNCOBJ_TIMELINE = 0x14 };

int drmGetCap(int fd, uint64_t capability, uint64_t *value) {
    if (capability == DRM_CAP_SYNCOBJ_TIMELINE) {
        *value = 0;
        return 0;
    }
    int (*real)(int, uint64_t, uint64_t *) = dlsym(RTLD_NEXT, "drmGetCap");
    return real(fd, capability, value);
}
