/* ortx's C library: runs ONNX models on NVIDIA GPUs.
 *
 * Every function that can fail returns a status, and then leaves its results unset. None prints, exits, or changes the
 * thread's CUDA context. Handles may be freed in any order, and freeing NULL does nothing. Structs are only ever handed
 * out by address, and a later release may add fields at their end. */
#ifndef ORTX_H
#define ORTX_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ortx_status {
  ORTX_OK = 0,
  ORTX_INVALID_ARGUMENT = 1, /* Also an input that the model refuses, such as an index out of range. */
  ORTX_BAD_FILE = 2,         /* A model or a kernel file that cannot be read or used. */
  ORTX_UNSUPPORTED = 3,      /* A valid model that ortx cannot run, or may not under these options. */
  ORTX_OUT_OF_MEMORY = 4,
  ORTX_MACHINE_ERROR = 5, /* No GPU, no driver, no compiler, or an error from CUDA. */
  ORTX_INTERNAL_ERROR = 6
} ortx_status;

const char* ortx_last_error(void); /* Of this thread's latest failure. It lasts until the next. */
const char* ortx_version(void);

/* ---- Tensors: row-major elements, with no gaps ---- */

/* An element type has its number in ONNX's TensorProto.DataType. Those not named here work too, except strings. */
enum {
  ORTX_FLOAT32 = 1,
  ORTX_UINT8 = 2,
  ORTX_INT8 = 3,
  ORTX_UINT16 = 4,
  ORTX_INT16 = 5,
  ORTX_INT32 = 6,
  ORTX_INT64 = 7,
  ORTX_BOOL = 9,
  ORTX_FLOAT16 = 10,
  ORTX_FLOAT64 = 11,
  ORTX_UINT32 = 12,
  ORTX_UINT64 = 13,
  ORTX_BFLOAT16 = 16
};

enum { ORTX_HOST = -1 }; /* Any other device is a GPU, numbered as CUDA does. */

typedef struct ortx_tensor ortx_tensor;
typedef struct ortx_model ortx_model;

typedef struct ortx_tensor_info {
  void* data;
  size_t bytes;
  int32_t device;
  int32_t type;
  int32_t rank;
  const int64_t* shape;
} ortx_tensor_info;

/* Over the caller's memory, which is neither copied nor freed. `bytes` is how much is there. */
ortx_status ortx_tensor_wrap(void* data, size_t bytes, int32_t device, int32_t type, int32_t rank, const int64_t* shape,
                             ortx_tensor** tensor);
/* In pinned host memory, which the model's GPU reads and writes directly. Its elements start as zeros. */
ortx_status ortx_tensor_allocate(ortx_model* model, int32_t type, int32_t rank, const int64_t* shape,
                                 ortx_tensor** tensor);
ortx_status ortx_tensor_describe(const ortx_tensor* tensor, const ortx_tensor_info** info); /* Lasts as it does. */
void ortx_tensor_free(ortx_tensor* tensor);

/* ---- Models: any number of threads may use one ---- */

typedef struct ortx_port {
  const char* name;
  int32_t type;
  int32_t rank;                  /* -1 if the model does not say. */
  const int64_t* shape;          /* -1 for an open axis. */
  const char* const* axis_names; /* "" for an axis that has none. */
} ortx_port;

typedef struct ortx_model_info {
  int32_t device; /* ORTX_HOST if the CPU reference runs it. */
  size_t input_count;
  const ortx_port* const* inputs;
  size_t output_count;
  const ortx_port* const* outputs;
} ortx_model_info;

/* `options` is NULL, or a list of "name=value" that ends with NULL:
 *   device=cuda|cuda:N|cpu|auto   precision=model|tf32|fp16|bf16|fp32   keep_fp32=NODE,OP,...   kernels=FILE   tune=0|1
 *   cpu_fallback=1|0   enable_cudnn=1|0   prefer_cudnn=0|1   gpu_mem_limit=SIZE   pinned_mem_limit=SIZE
 * A file is mapped, so it must not change while the model is in use. Bytes are copied. */
ortx_status ortx_model_load(const char* path, const char* const* options, ortx_model** model);
ortx_status ortx_model_load_bytes(const void* data, size_t bytes, const char* const* options, ortx_model** model);
ortx_status ortx_model_describe(const ortx_model* model, const ortx_model_info** info); /* Lasts as it does. */
/* Gives each warning once, such as that of a node that ran on the CPU, and then NULL. It lasts as the model does. */
ortx_status ortx_model_next_warning(ortx_model* model, const char** warning);
void ortx_model_free(ortx_model* model);

/* ---- Contexts: the runs of one go in order, and those of several overlap ---- */

typedef struct ortx_context ortx_context;

/* With any of these options, the context keeps state on the GPU from one run to the next:
 *   state=1              carries each `present*` output into its `past*` input
 *   carry=OUTPUT=INPUT   also carries this one, and may be given many times
 *   capacity=TOKENS      the room that a KV cache starts with
 * With wait=1, ortx_run always waits for its work. */
ortx_status ortx_context_create(ortx_model* model, const char* const* options, ortx_context** context);
ortx_status ortx_context_reset(ortx_context* context); /* Forgets the state. */
/* A copy on the host of the state that this output carries. The caller frees it. */
ortx_status ortx_context_read_state(ortx_context* context, size_t output, ortx_tensor** tensor);
void ortx_context_free(ortx_context* context); /* Waits for its work. */

/* Runs the model. There is an entry for each of its inputs and outputs, in order.
 *
 * An input may be NULL if it is optional or carried, or is a decoder's mask or positions in a context with state.
 * An output that is not NULL is written in place, and must have the result's shape. One that is NULL is set to a new
 * tensor for the caller to free: on the GPU if any input is, and else on the host. A carried one stays NULL.
 *
 * Tensors on the GPU are used as if by a kernel on `stream`, a cudaStream_t, and a new one may be freed while work on
 * that stream still reads it. If every output is on the GPU, this returns once the work is queued, and a fault in it is
 * reported by ortx_wait. Otherwise it waits. Inputs on the host are free as soon as it returns. */
ortx_status ortx_run(ortx_context* context, ortx_tensor* const* inputs, size_t input_count, ortx_tensor** outputs,
                     size_t output_count, void* stream);
ortx_status ortx_wait(ortx_context* context);

#ifdef __cplusplus
}
#endif

#endif
