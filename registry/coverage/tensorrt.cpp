// TensorRT as NVIDIA documents it. It has no CPU to fall back to: a node that it lacks stops the build.
#include <algorithm>

#include "registry/coverage/runtime.h"

namespace ortx::coverage {
namespace {

constexpr int kOldestOpset = 9;

// Holds one node against the documented restrictions.
class Restrictions {
 public:
  Restrictions(const Graph& graph, const Node& node, const std::vector<Facts>& values)
      : graph_(graph), node_(node), origin_(*node.origins.front()), values_(values) {}

  Verdict check() const {
    if (is({"AveragePool", "MaxPool", "LpPool"})) return pool();
    if (is({"QuantizeLinear", "DequantizeLinear"})) return is_zero(2) ? yes() : no("its zero point must be 0");
    if (is({"GRU", "LSTM", "RNN"})) return recurrent();
    if (is({"Resize"})) return resize();
    if (is({"Attention"})) return attention();
    if (is({"LayerNormalization"}) && has_further_outputs()) return no("it can give only its first output");
    if (is({"ScatterND"}) && attribute<std::string>("reduction", "none") != "none") return no("it takes no reduction");
    if (is({"TopK"}) && attribute<int64_t>("sorted", 1) != 1) return no("it does not take sorted=0");
    if (is({"Dropout"}) && (!is_settled(2) || !is_zero(2))) return no("training_mode must be a constant false");
    if ((is({"CumSum", "OneHot", "STFT"}) || origin_.op.starts_with("Reduce")) && !is_settled(1))
      return no("its second input must be a constant");
    return yes();
  }

  // The restrictions that depend on shapes, or on values that only the builder works out.
  std::string doubt() const {
    if (is({"Attention", "GridSample", "TensorScatter"})) return "its inputs must have rank 4";
    if (is({"EyeLike", "Hardmax"})) return "it needs fixed sizes";
    if (is({"DeformConv"})) return "it needs even pads, and at most two spatial axes";
    if (is({"If"})) return "both branches must give the same ranks";
    if (is({"Loop"})) return "shapes must not change between iterations";
    if (is({"TopK"})) return "K must be below 3840";
    if (is({"Squeeze", "Unsqueeze"}) && !is_settled(1)) return "its axes must be known when the engine is built";
    return {};
  }

 private:
  bool is(std::initializer_list<std::string_view> ops) const { return std::ranges::count(ops, origin_.op) > 0; }
  ValueId input(size_t i) const { return i < node_.own_inputs() ? node_.inputs[i] : kNoValue; }
  bool is_settled(size_t i) const { return input(i) == kNoValue || values_[input(i)].settled; }

  // True too where the value cannot be seen.
  bool is_zero(size_t i) const {
    if (!graph_.is_constant(input(i))) return true;
    return std::ranges::all_of(graph_.tensor(input(i)).to<double>(), [](double value) { return value == 0; });
  }

  bool has_further_outputs() const {
    return std::any_of(node_.outputs.begin() + 1, node_.outputs.end(), [](ValueId id) { return id != kNoValue; });
  }

  template <class T>
  T attribute(std::string_view name, const T& fallback = {}) const {
    const auto found = std::ranges::find(origin_.attributes, name, &Attribute::name);
    const T* value = found == origin_.attributes.end() ? nullptr : std::get_if<T>(&found->value);
    return value ? *value : fallback;
  }

  Verdict pool() const {
    const auto dilations = attribute<Ints>("dilations");
    const size_t axes = attribute<Ints>("kernel_shape").size();
    if (std::ranges::count(dilations, 1) != std::ssize(dilations)) return no("it takes no dilations");
    if (!is({"LpPool"}) && axes != 2 && axes != 3) return no("it pools over 2 or 3 axes only");
    return has_further_outputs() ? no("it cannot give the indices") : yes();
  }

  Verdict recurrent() const {
    const auto activations = attribute<Strings>("activations");
    const std::span<const std::string> all(activations);
    if (attribute<std::string>("direction") == "bidirectional" &&
        !std::ranges::equal(all.first(all.size() / 2), all.last(all.size() / 2)))
      return no("both directions must have the same activations");
    for (const std::string_view name : {"input_forget", "layout"})
      if (is({"LSTM"}) && attribute<int64_t>(name) != 0) return no("it does not take {}=1", name);
    return yes();
  }

  Verdict resize() const {
    constexpr std::array kRefused{"cubic", "tf_crop_and_resize", "half_pixel_symmetric", "not_larger", "not_smaller"};
    for (const std::string_view name : {"mode", "coordinate_transformation_mode", "keep_aspect_ratio_policy"})
      if (const auto choice = attribute<std::string>(name); std::ranges::count(kRefused, choice) > 0)
        return no("it does not take {}={}", name, choice);
    return attribute<int64_t>("antialias") != 0 ? no("it does not take antialias=1") : yes();
  }

  Verdict attention() const {
    constexpr size_t kPastKey = 4;
    for (size_t i = kPastKey; i < node_.own_inputs(); ++i)
      if (input(i) != kNoValue) return no("it takes no inputs after the mask");
    if (has_further_outputs()) return no("it can give only its first output");
    return attribute<double>("softcap") != 0 ? no("it takes no softcap") : yes();
  }

  const Graph& graph_;
  const Node& node_;
  const Origin& origin_;
  const std::vector<Facts>& values_;
};

class TensorRt final : public Runtime {
 public:
  explicit TensorRt(RuntimeTable table) : table_(std::move(table)) {}

  std::string name() const override { return table_.name(); }
  int newest_opset() const override { return table_.newest_opset; }
  Strings notes(std::optional<int>) const override { return table_.notes; }
  std::optional<bool> inlines(const Schema&, int, const Types&) const override { return false; }

  Verdict loads(std::optional<int> opset) const override {
    if (!opset || (*opset >= kOldestOpset && *opset <= newest_opset())) return yes();
    return no("it takes the opsets from {} to {}, but the model's is {}", kOldestOpset, newest_opset(), *opset);
  }

  bool has_kernel(const Origin& node, int opset, const Signature& signature) const override {
    return look_up(node, opset, signature).status == Status::cuda;
  }

  std::vector<Decision> place(const Graph& graph, std::vector<Facts>& values) const override {
    std::vector<Decision> decisions;
    for (const Node& node : graph.nodes) {
      const Origin& origin = *node.origins.front();
      Decision& decision = decisions.emplace_back(look_up(origin, origin.version, signature_of(node, values)));
      if (decision.status == Status::host) {
        const auto* tensor = origin.attributes.empty() ? nullptr : std::get_if<Tensor>(&origin.attributes[0].value);
        values[node.outputs.front()].settled = true;
        values[node.outputs.front()].constant_size = tensor ? int64_t{tensor->size()} : 1;
      }
      if (decision.status != Status::cuda) continue;
      const Restrictions restrictions(graph, node, values);
      if (const Verdict allowed = restrictions.check())
        decision.doubt = restrictions.doubt();
      else
        decision = {Status::unsupported, Cause::attribute, allowed.reason};
    }
    return decisions;
  }

 private:
  Decision look_up(const Origin& node, int opset, const Signature& signature) const {
    if (node.domain.empty() && node.op == "Constant") return {Status::host, Cause::constant, "a constant"};
    const std::span<const KernelRow> rows = table_.find(Processor::cuda, node.domain, node.op);
    const Schema* schema = table_.schema(node.domain, node.op, opset);
    if (rows.empty() || !schema)
      return {Status::unsupported, Cause::no_operator, "not listed as supported, so it needs a plugin"};
    const auto row = std::ranges::find(rows, schema->version, &KernelRow::first_version);
    if (row == rows.end())
      return {Status::unsupported, Cause::version, fmt::format("listed only up to opset {}", newest_opset())};
    const Type type = bound_type(*schema, signature, row->constraints.front().name);
    if (type == Type{} || row->constraints.front().types.contains(type)) return {};
    return {Status::unsupported, Cause::type, fmt::format("{} is not among its listed types", type)};
  }

  RuntimeTable table_;
};

}  // namespace

std::unique_ptr<Runtime> make_tensorrt(RuntimeTable table) { return std::make_unique<TensorRt>(std::move(table)); }

}  // namespace ortx::coverage
