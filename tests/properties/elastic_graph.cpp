#include "tests/properties/elastic_graph.h"

#include <random>

#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

constexpr int64_t kWidth = kElasticWidth;
constexpr int kKindsOfLayer = 18;

// Each layer maps [batch, tokens, kWidth] to the same, though perhaps with other tokens.
class Layers : public Sketch {
 public:
  ValueId layer(int kind, ValueId x) {
    switch (kind) {
      case 0: return add("Tanh", {linear(x, kWidth, kWidth)});
      case 1: return add("LayerNormalization", {x, weights({kWidth}, 1), weights({kWidth})});
      case 2: return add("Softmax", {x}, {{"axis", 1}});
      case 3:
        return add("Div", {linear(x, kWidth, kWidth), add("Sqrt", {as_float(add("Add", {size(x, 1), ints({1})}))})});
      case 4: return add("Add", {x, add("Sin", {add("Unsqueeze", {as_float(positions(x)), ints({1})})})});
      case 5: return add("Concat", {x, add("Neg", {slice(x, 1, -3, INT64_MAX)})}, {{"axis", 1}});
      case 6: return add("Slice", {x, ints({1}), ints({INT64_MAX}), ints({1}), ints({2})});
      case 7: return add("Add", {x, add("ReduceSum", {add("Tanh", {x}), ints({0})})});
      case 8: return attention(x);
      case 9:
        return on_channels(x, [&](ValueId y) {
          return add("Conv", {y, weights({kWidth, kWidth, 3})}, {{"pads", Ints{1, 1}}, {"strides", Ints{2}}});
        });
      case 10:
        return on_channels(x, [&](ValueId y) {
          return add("Conv", {y, weights({kWidth, 1, 3})}, {{"pads", Ints{1, 1}}, {"group", kWidth}});
        });
      case 11:
        return add("Pad", {x, add("Concat", {ints({2}), add("Mod", {size(x, 1), ints({3})})}, {{"axis", 0}}), kNoValue,
                           ints({1})});
      case 12: return add("Tanh", {add("CumSum", {x, constant(int64s({}, {1}))})});
      case 13: return add("Add", {x, add("Gather", {weights({7, kWidth}), add("Mod", {positions(x), ints({7})})})});
      case 14: return add("Where", {add("Greater", {size(x, 1), ints({16})}), add("Relu", {x}), add("Abs", {x})});
      case 15: return add("Tile", {x, ints({1, 2, 1})});
      case 16: return add("Resize", {x, kNoValue, constant(floats({3}, {1, 1.5, 1}))});
      default:
        return add("Compress", {x, add("Less", {add("Mod", {positions(x), ints({4})}), ints({3})})}, {{"axis", 1}});
    }
  }

 private:
  ValueId size(ValueId x, int64_t axis) { return add("Gather", {add("Shape", {x}), ints({axis})}); }
  ValueId as_float(ValueId x) { return add("Cast", {x}, {{"to", 1}}); }
  ValueId positions(ValueId x) {
    return add("Range",
               {constant(int64s({}, {0})), add("Squeeze", {size(x, 1), ints({0})}), constant(int64s({}, {1}))});
  }
  ValueId on_channels(ValueId x, const std::function<ValueId(ValueId)>& work) {
    return transpose(work(transpose(x, {0, 2, 1})), {0, 2, 1});
  }
  ValueId attention(ValueId x) {
    const auto shaped = [&](ValueId y, const Ints& tail) {
      return add("Reshape", {y, add("Concat", {size(x, 0), size(x, 1), ints(tail)}, {{"axis", 0}})},
                 {{"allowzero", 1}});
    };
    const auto heads = [&](const Ints& order) {
      return transpose(shaped(linear(x, kWidth, kWidth), {2, kWidth / 2}), order);
    };
    const ValueId queries = heads({0, 2, 1, 3});
    const ValueId scores = add("MatMul", {queries, heads({0, 2, 3, 1})});
    const ValueId seen = add("LessOrEqual", {positions(x), add("Unsqueeze", {positions(x), ints({1})})});
    const ValueId shares = add("Softmax", {add("Add", {scores, add("Where", {seen, scalar(0), scalar(-1e9)})})});
    return shaped(transpose(add("MatMul", {shares, heads({0, 2, 1, 3})}), {0, 2, 1, 3}), {kWidth});
  }
};

}  // namespace

Graph elastic_graph(uint64_t seed, int layers) {
  std::mt19937_64 random(seed);
  Layers sketch;
  ValueId x = sketch.input({1, 1, kWidth});
  sketch.graph.values[x].declared_axes = {{.name = "batch"}, {.name = "tokens"}, {.size = kWidth}};
  // The first layers of consecutive seeds go through every kind.
  for (int i = 0; i < layers; ++i)
    x = sketch.layer(static_cast<int>((i < 2 ? 2 * seed + i : random()) % kKindsOfLayer), x);
  sketch.graph.outputs = {x, sketch.add("Shape", {x})};
  return sketch.graph;
}

}  // namespace ortx::test
