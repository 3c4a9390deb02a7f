// Ordinary CUDA C++, which knows nothing of offhost.

namespace stats {

// Counts the samples in each of `Bins` equal parts of the range from `low` up to `high`.
template <typename T, int Bins>
__global__ void histogram(const T *samples, unsigned count, T low, T high, unsigned *totals) {
  __shared__ unsigned bins[Bins];
  for (int bin = threadIdx.x; bin < Bins; bin += blockDim.x) bins[bin] = 0;
  __syncthreads();

  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    T place = (samples[i] - low) / (high - low) * Bins;
    if (place >= 0 && place < Bins) atomicAdd(&bins[int(place)], 1);
  }
  __syncthreads();

  for (int bin = threadIdx.x; bin < Bins; bin += blockDim.x) atomicAdd(&totals[bin], bins[bin]);
}

template __global__ void histogram<float, 8>(const float *, unsigned, float, float, unsigned *);
template __global__ void histogram<double, 8>(const double *, unsigned, double, double, unsigned *);

}  // namespace stats
