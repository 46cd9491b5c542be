// The header compiles as C++, and its functions link with C names.

#include <vkrun.h>

int main() {
    VkrunStatus status = vkrun_context_wait(nullptr);
    return status == VKRUN_STATUS_INVALID_ARGUMENT ? 0 : 1;
}
