/* Stands in for cuBLAS, using OpenBLAS in column-major order. */
#include "stand_in.h"

#include <cblas.h>
#include <stdlib.h>

struct cublasContext {
    CUstream stream;
    bool has_workspace;
};

const char *cublasGetStatusString(cublasStatus_t error) {
    return error ? "an error" : "success";
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    REQUIRE(counts.gpu >= 0);
    openblas_set_num_threads(1); /* its rounding depends on the number of threads */
    *handle = calloc(1, sizeof **handle);
    return 0;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
    free(handle);
    return 0;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, CUstream stream) {
    *handle = (struct cublasContext){stream, false};
    return 0;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *device, size_t bytes) {
    REQUIRE(memory_is_live(device, bytes) && (uintptr_t)device % 256 == 0);
    handle->has_workspace = true;
    return 0;
}

static bool run_product(const StreamTask *task) {
    enum { M, N, K, LDA, LDB, LDC, FORMS, BETA };
    const size_t *number = task->number;
    counts.products++;
    cblas_sgemm(CblasColMajor, number[FORMS] & 1 ? CblasTrans : CblasNoTrans,
                number[FORMS] & 2 ? CblasTrans : CblasNoTrans, (int)number[M], (int)number[N],
                (int)number[K], 1, task->memory[0], (int)number[LDA], task->memory[1],
                (int)number[LDB], (float)number[BETA], task->memory[2], (int)number[LDC]);
    return true;
}

static bool holds_matrix(const float *values, int rows, int columns, int leading) {
    return rows > 0 && columns > 0 && leading >= rows &&
           memory_is_live(values, ((size_t)leading * (columns - 1) + rows) * sizeof *values);
}

// NOLINTNEXTLINE(readability-function-size): the library's signature
cublasStatus_t cublasSgemm_v2(cublasHandle_t handle, cublasOperation_t a_form,
                              cublasOperation_t b_form, int m, int n, int k, const float *alpha,
                              const float *a, int lda, const float *b, int ldb, const float *beta,
                              float *c, int ldc) {
    REQUIRE(handle->has_workspace && *alpha == 1 && (*beta == 0 || *beta == 1));
    REQUIRE(a_form == CUBLAS_OP_N ? holds_matrix(a, m, k, lda) : holds_matrix(a, k, m, lda));
    REQUIRE(b_form == CUBLAS_OP_N ? holds_matrix(b, k, n, ldb) : holds_matrix(b, n, k, ldb));
    REQUIRE(holds_matrix(c, m, n, ldc) && c != a && c != b);
    return stream_add(handle->stream,
                      (StreamTask){run_product,
                                   {(void *)a, (void *)b, c},
                                   {m, n, k, lda, ldb, ldc, a_form + 2 * b_form, (size_t)*beta}});
}
