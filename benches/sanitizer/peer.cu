// The kernels of main.rs in CUDA, timed and checked in the same way.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

constexpr int floats = 1 << 24, side = 1024, runs = 3;

__global__ void saxpy(const float* x, float* y) {
    unsigned i = blockIdx.x * 256 + threadIdx.x;
    y[i] += 2 * x[i];
}

__global__ void product(const float* a, const float* b, float* c, int n) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

static float* filled(int count, float value) {
    float* device;
    cudaMalloc(&device, count * sizeof(float));
    std::vector<float> host(count, value);
    cudaMemcpy(device, host.data(), count * sizeof(float), cudaMemcpyHostToDevice);
    return device;
}

static bool is_all(const float* device, int count, float value) {
    std::vector<float> host(count);
    cudaMemcpy(host.data(), device, count * sizeof(float), cudaMemcpyDeviceToHost);
    return std::count(host.begin(), host.end(), value) == count;
}

// The fastest run in milliseconds. There are few, since one can take many seconds.
template <class Launch> static double time_of(Launch launch) {
    double best = 1e30;
    for (int run = 0; run < runs && (run == 0 || best < 1000); run++) {
        auto start = std::chrono::steady_clock::now();
        launch();
        cudaDeviceSynchronize();
        std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
        best = std::min(best, time.count());
    }
    return best;
}

int main() {
    float *x = filled(floats, 1), *y = filled(floats, 0), *c = filled(side * side, 0);
    int launches = 0;
    double first = time_of([&] { launches++, saxpy<<<floats / 256, 256>>>(x, y); });
    dim3 groups(side / 16, side / 16), threads(16, 16);
    double second = time_of([&] { product<<<groups, threads>>>(x, x, c, side); });
    if (!is_all(y, floats, 2 * launches) || !is_all(c, side * side, side)) return 1;
    std::printf("saxpy %.3f ms; product %.3f ms\n", first, second);
}
