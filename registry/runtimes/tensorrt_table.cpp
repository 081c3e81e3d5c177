// The facts here are those of docs/operators.md in NVIDIA's onnx-tensorrt, for release 10.15. None was measured.
#include "registry/runtimes/tensorrt_table.h"

#include <algorithm>

#include "engine/support/parse.h"

namespace ortx {
namespace {

using enum DType;

constexpr std::string_view kRelease = "10.15";
constexpr int kNewestOpset = 24;

constexpr DTypeSet kSingleAndHalf{f64, f32, f16};  // It computes float64 as float32.
constexpr DTypeSet kReals = kSingleAndHalf | DTypeSet{bf16};
constexpr DTypeSet kNumbers = kReals | DTypeSet{i32, i64};
constexpr DTypeSet kPlain = kNumbers | DTypeSet{boolean};
constexpr DTypeSet kCodes{i8, i4, f8e4m3fn, f4e2m1};

struct Group {
  DTypeSet types;  // Of the operand that holds the data.
  std::string_view operators;
};

constexpr std::array kGroups{
    Group{kReals,
          "Acos Acosh Asin Asinh Atan Atanh AveragePool BatchNormalization Ceil Celu Clip Conv ConvTranspose Cos Cosh "
          "CumSum Dropout Einsum Elu Erf Exp Floor GRU Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool "
          "GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization IsInf LRN LSTM LayerNormalization "
          "LeakyRelu Log LogSoftmax LpNormalization LpPool MatMul MaxPool MeanVarianceNormalization PRelu "
          "QuantizeLinear RMSNormalization RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike "
          "Reciprocal Resize RotaryEmbedding Round Scan Selu Sigmoid Sin Sinh Softmax Softplus Softsign Sqrt Tan Tanh "
          "ThresholdedRelu Upsample"},
    Group{kNumbers,
          "Abs Add ArgMax ArgMin DepthToSpace Div Equal Greater GreaterOrEqual IsNaN Less LessOrEqual Max Min Mod Mul "
          "Neg Pad Pow Range ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
          "ReduceSum ReduceSumSquare Relu Scatter ScatterElements ScatterND Shrink Sign SpaceToDepth Sub Sum TopK"},
    Group{kPlain,
          "Concat Expand EyeLike Flatten Gather GatherElements GatherND Identity If Loop OneHot Reshape "
          "ReverseSequence Shape Size Slice Split Squeeze Tile Transpose Trilu Unsqueeze Where"},
    Group{kSingleAndHalf,
          "BlackmanWindow DeformConv GridSample HammingWindow HannWindow Mish NonMaxSuppression NonZero RoiAlign"},
    Group{{boolean}, "And Not Or Xor"},
    Group{kPlain | DTypeSet{u8}, "Cast CastLike"},
    Group{kPlain | DTypeSet{i4, f8e4m3fn, f4e2m1}, "ConstantOfShape"},
    Group{kReals | DTypeSet{i8, f8e4m3fn}, "Attention"},
    Group{kNumbers | DTypeSet{i8}, "Gelu"},
    Group{kNumbers | DTypeSet{f8e4m3fn}, "Mean"},
    Group{kReals | DTypeSet{i32}, "TensorScatter"},
    Group{kCodes, "DequantizeLinear"},
    Group{{f64, f32}, "STFT"},
};

// The first input, unless that only holds a condition, a size or indices.
const FormalOperand& data_operand(const Schema& schema) {
  constexpr std::array kByOutput{"BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow", "If",
                                 "Loop",           "OneHot",          "Where"};
  const bool by_output = schema.inputs.empty() || std::ranges::count(kByOutput, schema.name) > 0;
  return by_output ? schema.outputs.front() : schema.inputs.front();
}

KernelRow row_for(const Schema& schema, DTypeSet types) {
  const FormalOperand& operand = data_operand(schema);
  TypeConstraint constraint{operand.type_parameter};
  for (const Type& type : operand.allowed)
    if (type.is_tensor() && types.contains(type.element)) constraint.types.add(type);
  return {.op = schema.name,
          .first_version = schema.version,
          .last_version = KernelRow::kOpenEnded,
          .constraints = {constraint}};
}

}  // namespace

RuntimeTable tensorrt_table(std::string_view version, std::span<const Schema> schemas) {
  if (!version.empty() && release_numbers(version) != release_numbers(kRelease))
    throw ModelError("tensorrt {} is not built in, but {} is", version, kRelease);
  RuntimeTable table{.runtime = std::string(kTensorRt),
                     .version = fmt::format("{} (as documented)", kRelease),
                     .newest_opset = kNewestOpset,
                     .onnx_schemas = schemas,
                     .notes = {"this follows NVIDIA's list of supported operators, and was not measured"}};
  for (const Group& group : kGroups)
    for (const std::string& op : split_list(group.operators, " "))
      for (const Schema& schema : schemas_of(schemas, {}, op))
        if (schema.version <= kNewestOpset) table.kernels.push_back(row_for(schema, group.types));
  table.sort();
  return table;
}

}  // namespace ortx
