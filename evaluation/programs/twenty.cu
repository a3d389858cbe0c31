// A loop of twenty kernels, which take from about 20 to 120 microseconds. Half are bound by arithmetic
// and half by memory. The file `planted` of the virtual environment names one that does 5% more work.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

template <int N> __global__ void stage(float4 *data, int work) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
    if (N % 2) {
        for (int at = thread; at < work * 1000; at += threads) data[at].x += N;
    } else {
        float value = data[thread].x;
        for (int step = 0; step < work; step++) value = value * 0.999f + N;
        data[thread].x = value;
    }
}

template <int... N> void iterate(float4 *data, int planted, std::integer_sequence<int, N...>) {
    // Each kernel has memory of its own, so that none finds its data in the cache.
    (stage<N><<<1024, 256>>>(data + N * 12000000l, (2500 + 450 * N) * (N == planted ? 1.05 : 1)), ...);
}

int main() {
    int planted = -1;
    if (FILE *file = fopen((getenv("VIRTUAL_ENV") + std::string("/planted")).c_str(), "r"))
        if (fscanf(file, "%d", &planted) != 1) return 2;
    float4 *data;
    cudaMalloc(&data, 20 * 12000000l * sizeof *data);
    for (int iteration = 0; iteration < 30; iteration++)
        iterate(data, planted, std::make_integer_sequence<int, 20>());
    return cudaDeviceSynchronize() != cudaSuccess;
}
