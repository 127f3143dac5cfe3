// The part of cuBLAS's C interface that tinymatch calls itself. libraries.py does the product.

#define MATRIX(x) void* x, int x##_type, int x##_leading, long long x##_stride
#define PASS(x) x, x##_type, x##_leading, x##_stride
#define PRODUCT void* handle, int turn_a, int turn_b, int m, int n, int k, void* alpha, MATRIX(a), \
                MATRIX(b), void* beta, MATRIX(c), int count, int compute, int algorithm

int (*product)(PRODUCT);

int cublasCreate_v2(void** handle) { return 0; }
int cublasSetStream_v2(void* handle, void* stream) { return 0; }
int cublasSetWorkspace_v2(void* handle, void* workspace, unsigned long size) { return 0; }

int cublasGemmStridedBatchedEx(PRODUCT) {
  return product(handle, turn_a, turn_b, m, n, k, alpha, PASS(a), PASS(b), beta, PASS(c), count,
                 compute, algorithm);
}
