// What changed between the versions of ONNX's operators, beyond their types.
#include "registry/coverage/opsets/writer.h"

namespace ortx::opsets {
namespace {

Ints known_ints(const FileValue& value, std::string_view role) { return known_value(value, role).to<int64_t>(); }
FileValue no_floats() { return constant(Tensor(DType::f32, {0})); }

// A list attribute that became an input.
Rule list_to_input(const std::string& name, size_t position) {
  return [=](Writer&, FileNode& node) {
    const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
    if (found == node.attributes.end()) return;
    if (const std::optional<Tensor> list = constant_of(*found); list && list->size() > 0)
      set_input(node, position, constant(list->reshaped({list->size()})));
    drop_attribute(node, name);
  };
}

Rule input_to_list(const std::string& name) {
  return [=](Writer&, FileNode& node) {
    const FileValue input = input_of(node, 1);
    const Ints list = input.is_given() ? known_ints(input, name) : Ints{};
    node.inputs.resize(1);
    if (list.empty()) return;
    set_attribute(node, {name, list});
    drop_attribute(node, "noop_with_empty_axes");
  };
}

Change list_moved(Strings ops, int version, const std::string& name) {
  return {std::move(ops), version, list_to_input(name, 1), input_to_list(name)};
}

// A number that became an input of the data's type.
void number_to_input(FileNode& node, std::string_view name, size_t position) {
  if (const auto number = find_attribute<double>(node, name))
    set_input(node, position, number_like(node.inputs[0], *number));
  drop_attribute(node, name);
}

Change choices_added(Strings ops, int version, const std::string& name, const Strings& choices) {
  const auto refuse = [=](Writer&, FileNode& node) {
    if (const auto choice = attribute_or<std::string>(node, name, ""); std::ranges::count(choices, choice) > 0)
      throw UnsupportedError("{}={} is new in version {}", name, choice, version);
  };
  return {std::move(ops), version, nullptr, refuse};
}

Rule impossible(const std::string& why) {
  return [=](Writer&, FileNode&) { throw UnsupportedError("{}", why); };
}

void slice_to_inputs(Writer& writer, FileNode& node) {
  size_t position = 0;
  for (const char* name : {"starts", "ends", "axes"}) list_to_input(name, ++position)(writer, node);
}

void clip_to_inputs(Writer&, FileNode& node) {
  number_to_input(node, "min", 1);
  number_to_input(node, "max", 2);
}

void pad_to_inputs(Writer& writer, FileNode& node) {
  list_to_input("pads", 1)(writer, node);
  number_to_input(node, "value", 2);
}

void pad_without_axes(Writer&, FileNode& node) {
  if (!input_of(node, 3).is_given()) return;
  const int64_t rank = known_rank(node.inputs[0]);
  const Ints axes = known_ints(node.inputs[3], "axes");
  const Ints given = known_ints(node.inputs[1], "pads");
  if (given.size() != 2 * axes.size()) throw ModelError("it has {} pads for {} axes", given.size(), axes.size());
  Ints pads(2 * rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = normalize_axis(axes[i], rank);
    pads[axis] = given[i];
    pads[rank + axis] = given[axes.size() + i];
  }
  node.inputs[1] = ints(pads);
  node.inputs.resize(3);
}

// Version 10 maps coordinates asymmetrically, and its nearest neighbour depends on whether it enlarges.
void resize_to_modes(FileNode& node, bool enlarges) {
  set_attribute(node, {"coordinate_transformation_mode", std::string("asymmetric")});
  if (attribute_or<std::string>(node, "mode", "nearest") == "nearest") {
    const Doubles scales = enlarges ? Doubles{} : known_value(node.inputs[1], "scales").to<double>();
    const bool shrinks = std::ranges::any_of(scales, [](double scale) { return scale < 1; });
    if (shrinks && std::ranges::max(scales) > 1) throw UnsupportedError("it rounds some axes up and others down");
    set_attribute(node, {"nearest_mode", std::string(shrinks ? "ceil" : "floor")});
  }
  node.inputs.insert(node.inputs.begin() + 1, no_floats());
}

void upsample_to_resize(Writer& writer, FileNode& node) {
  FileNode resize = node;
  resize.op = "Resize";
  resize.opset = kLowestTarget;
  resize_to_modes(resize, true);
  writer.add(std::move(resize));
  node.op.clear();
}

void resize_with_optional_inputs(Writer&, FileNode& node) {
  if (attribute_or<std::string>(node, "coordinate_transformation_mode", "") == "tf_half_pixel_for_nn")
    throw UnsupportedError("tf_half_pixel_for_nn was removed in version 13");
  for (FileValue& input : std::span(node.inputs).subspan(1))
    if (input.constant && input.constant->size() == 0) input = {};
}

void resize_with_all_inputs(Writer&, FileNode& node) {
  for (const size_t position : {1, 2})
    if (!input_of(node, position).is_given()) set_input(node, position, no_floats());
}

void resize_without_axes(Writer& writer, FileNode& node) {
  const std::optional<Ints> axes = find_attribute<Ints>(node, "axes");
  if (!axes) return;
  if (attribute_or<std::string>(node, "coordinate_transformation_mode", "") == "tf_crop_and_resize")
    throw UnsupportedError("a region of some axes only is new in version 18");
  const FileValue x = node.inputs[0];
  const int64_t rank = known_rank(x);
  const bool by_sizes = input_of(node, 3).is_given();
  const size_t position = by_sizes ? 3 : 2;

  // Each axis takes its entry from the given list, which is put after one that changes nothing.
  Ints sources = iota(rank);
  for (size_t i = 0; i < axes->size(); ++i) sources[normalize_axis((*axes)[i], rank)] = rank + static_cast<int64_t>(i);
  const FileValue same =
      by_sizes ? writer.apply("Shape", {x}) : constant(Tensor::of(DType::f32, {rank}, Doubles(rank, 1)));
  const FileValue both = writer.apply("Concat", {same, input_of(node, position)}, {{"axis", int64_t{0}}});
  set_input(node, position, writer.apply("Gather", {both, ints(sources)}));
  set_input(node, 1, {});
  drop_attribute(node, "axes");
}

void dropout_to_input(Writer&, FileNode& node) { drop_attribute(node, "ratio"); }  // It only matters in training.

void dropout_without_inputs(Writer&, FileNode& node) {
  const FileValue training = input_of(node, 2);
  if (training.is_given() && known_value(training, "training_mode").item<int64_t>() != 0)
    throw UnsupportedError("training_mode is new in version 12");
  node.inputs.resize(1);
  drop_attribute(node, "seed");
}

void constant_as_tensor(Writer&, FileNode& node) {
  for (Attribute& attribute : node.attributes)
    if (const std::optional<Tensor> tensor = constant_of(attribute)) attribute = {"value", *tensor};
}

bool is_last_axis(const FileValue& value, int64_t axis) {
  return axis == -1 || (value.shape && axis + 1 == std::ssize(*value.shape));
}

// Before version 13, `axis` and all later axes form one row.
void softmax_along_one_axis(Writer& writer, FileNode& node) {
  const FileValue x = node.inputs[0];
  const auto axis = attribute_or<int64_t>(node, "axis", 1);
  if (is_last_axis(x, axis)) return set_attribute(node, {"axis", axis});
  const FileValue rows = writer.apply(node.op, {writer.apply("Flatten", {x}, {{"axis", axis}})});
  writer.replace(node, {writer.apply("Reshape", {rows, writer.apply("Shape", {x})})});
}

void softmax_along_last_axes(Writer& writer, FileNode& node) {
  const FileValue x = node.inputs[0];
  const auto axis = attribute_or<int64_t>(node, "axis", -1);
  if (is_last_axis(x, axis)) return set_attribute(node, {"axis", axis});
  Ints swapped = iota(known_rank(x));
  std::swap(swapped[normalize_axis(axis, std::ssize(swapped))], swapped.back());
  const FileValue rows = writer.apply(node.op, {writer.apply("Transpose", {x}, {{"perm", swapped}})});
  writer.replace(node, {writer.apply("Transpose", {rows}, {{"perm", swapped}})});
}

void quantize_per_tensor(Writer&, FileNode& node) {
  if (known_rank(node.inputs[1]) > 0 && known_size(node.inputs[1], 0) != 1)
    throw UnsupportedError("a scale for each channel is new in version 13");
  drop_attribute(node, "axis");
}

// Before version 21, only a zero point names the type of the codes.
void quantize_with_zero_point(Writer& writer, FileNode& node) {
  const auto type = attribute_or<int64_t>(node, "output_dtype", 0);
  drop_attribute(node, "output_dtype");
  if (type == 0 || input_of(node, 2).is_given()) return;
  const FileValue scale = node.inputs[1];
  set_input(node, 2,
            scale.constant ? constant(Tensor(dtype_from_onnx(type), scale.constant->shape()))
                           : writer.apply("ConstantOfShape", {writer.apply("Shape", {scale})},
                                          {{"value", Tensor(dtype_from_onnx(type), {1})}}));
}

void drop_if_scale_type(FileNode& node, std::string_view name) {
  if (attribute_or<int64_t>(node, name, 0) == static_cast<int64_t>(node.inputs[1].type.element))
    drop_attribute(node, name);
}

void reshape_without_allowzero(Writer&, FileNode& node) {
  if (attribute_or<int64_t>(node, "allowzero", 0) != 0 &&
      std::ranges::count(known_ints(node.inputs[1], "shape"), 0) == 0)
    drop_attribute(node, "allowzero");
}

void shape_of_all_axes(Writer& writer, FileNode& node) {
  if (node.attributes.empty()) return;
  const auto end = attribute_or<int64_t>(node, "end", std::numeric_limits<int64_t>::max());
  const FileValue whole = writer.apply("Shape", {node.inputs[0]});
  writer.replace(node, {writer.apply("Slice", {whole, ints({attribute_or<int64_t>(node, "start", 0)}), ints({end})})});
}

void roi_align_with_mode(Writer&, FileNode& node) {
  set_attribute(node, {"coordinate_transformation_mode", std::string("output_half_pixel")});
}

void roi_align_without_mode(Writer&, FileNode& node) {
  if (attribute_or<std::string>(node, "coordinate_transformation_mode", "") != "output_half_pixel")
    throw UnsupportedError("half_pixel is new in version 16");
  drop_attribute(node, "coordinate_transformation_mode");
}

void split_with_count(Writer&, FileNode& node) {
  if (!input_of(node, 1).is_given()) set_attribute(node, {"num_outputs", int64_t{std::ssize(node.outputs)}});
}

// From version 18 on, the last part may be smaller than the others.
void split_with_sizes(Writer& writer, FileNode& node) {
  if (!find_attribute<int64_t>(node, "num_outputs")) return;
  drop_attribute(node, "num_outputs");
  const int64_t count = std::ssize(node.outputs);
  const auto axis = attribute_or<int64_t>(node, "axis", 0);
  if (const std::optional<int64_t> length = known_size(node.inputs[0], axis)) {
    Ints sizes(count, ceil_div(*length, count));
    sizes.back() = *length - (count - 1) * sizes.front();
    return set_input(node, 1, ints(sizes));
  }
  const FileValue length = writer.size(node.inputs[0], axis);
  const FileValue part = writer.apply("Div", {writer.apply("Add", {length, ints({count - 1})}), ints({count})});
  std::vector<FileValue> sizes(count, part);
  sizes.back() = writer.apply("Sub", {length, writer.apply("Mul", {part, ints({count - 1})})});
  set_input(node, 1, writer.apply("Concat", sizes, {{"axis", int64_t{0}}}));
}

void dft_to_input(Writer&, FileNode& node) {
  set_input(node, 2, constant(Tensor::of<int64_t>(DType::i64, {}, {attribute_or<int64_t>(node, "axis", 1)})));
  drop_attribute(node, "axis");
}

void dft_to_attribute(Writer&, FileNode& node) {
  const FileValue axis = input_of(node, 2);
  set_attribute(node, {"axis", axis.is_given() ? known_value(axis, "axis").item<int64_t>() : int64_t{-2}});
  node.inputs.resize(std::min<size_t>(node.inputs.size(), 2));
}

void grid_sample_of_any_rank(Writer&, FileNode& node) {
  if (const auto mode = attribute_or<std::string>(node, "mode", ""); mode.starts_with("bi"))
    set_attribute(node, {"mode", mode.substr(2)});
}

void grid_sample_of_images(Writer&, FileNode& node) {
  if (known_rank(node.inputs[0]) != 4) throw UnsupportedError("ranks other than 4 are new in version 20");
  if (const auto mode = attribute_or<std::string>(node, "mode", "linear"); mode != "nearest")
    set_attribute(node, {"mode", "bi" + mode});
}

void only_one_output(Writer&, FileNode& node) {
  if (std::ranges::count_if(node.outputs, &FileValue::is_given) > 1)
    throw UnsupportedError("its outputs for training changed in version 14");
}

void open_group_norm(Writer& writer, FileNode& node) { find_opener(node.op)->write(writer, node); }

std::vector<Change> list_changes() {
  const Strings reductions{"ReduceL1",  "ReduceL2",   "ReduceLogSum", "ReduceLogSumExp", "ReduceMax",
                           "ReduceMin", "ReduceMean", "ReduceProd",   "ReduceSumSquare"};
  return {
      {{"Upsample"}, 9, list_to_input("scales", 1)},
      {{"Scan"}, 9, impossible("version 8 has a batch axis")},
      {{"Upsample"}, 10, upsample_to_resize},
      {{"Slice"}, 10, slice_to_inputs},
      {{"TopK"}, 10, list_to_input("k", 1)},
      {{"Clip"}, 11, clip_to_inputs},
      {{"Pad"}, 11, pad_to_inputs},
      {{"Resize"}, 11, [](Writer&, FileNode& node) { resize_to_modes(node, false); }},
      {{"Scatter"}, 11, [](Writer&, FileNode& node) { node.op = "ScatterElements"; }},
      {{"Dropout"}, 12, dropout_to_input, dropout_without_inputs},
      {{"Constant"}, 12, nullptr, constant_as_tensor},
      list_moved({"ReduceSum", "Squeeze", "Unsqueeze"}, 13, "axes"),
      list_moved({"Split"}, 13, "split"),
      {{"Softmax", "LogSoftmax", "Hardmax"}, 13, softmax_along_one_axis, softmax_along_last_axes},
      {{"Resize"}, 13, resize_with_optional_inputs, resize_with_all_inputs},
      {{"QuantizeLinear", "DequantizeLinear"}, 13, nullptr, quantize_per_tensor},
      {{"Reshape"}, 14, nullptr, reshape_without_allowzero},
      {{"BatchNormalization"}, 14, only_one_output, only_one_output},
      {{"Shape"}, 15, nullptr, shape_of_all_axes},
      {{"RoiAlign"}, 16, roi_align_with_mode, roi_align_without_mode},
      list_moved(reductions, 18, "axes"),
      {{"Split"}, 18, split_with_count, split_with_sizes},
      {{"Pad"}, 18, nullptr, pad_without_axes},
      {{"Resize"}, 18, nullptr, resize_without_axes},
      choices_added({"ScatterElements", "ScatterND"}, 18, "reduction", {"max", "min"}),
      choices_added({"Pad"}, 19, "mode", {"wrap"}),
      choices_added({"Resize"}, 19, "coordinate_transformation_mode", {"half_pixel_symmetric"}),
      {{"DFT"}, 20, dft_to_input, dft_to_attribute},
      {{"GridSample"}, 20, grid_sample_of_any_rank, grid_sample_of_images},
      {{"GroupNormalization"}, 21, open_group_norm, open_group_norm},
      {{"QuantizeLinear"}, 21, nullptr, quantize_with_zero_point},
      {{"QuantizeLinear"}, 23, nullptr, [](Writer&, FileNode& node) { drop_if_scale_type(node, "precision"); }},
      {{"DequantizeLinear"}, 23, nullptr, [](Writer&, FileNode& node) { drop_if_scale_type(node, "output_dtype"); }},
  };
}

}  // namespace

std::span<const Change> changes() {
  static const std::vector<Change> kChanges = list_changes();
  return kChanges;
}

bool is_neutral(const Attribute& attribute) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, attribute.name) > 0;
  };
  // The first two matter only for types that are as new as they are, and the others no longer mean anything.
  if (is_one_of({"saturate", "round_mode", "consumed_inputs", "is_test", "broadcast"})) return true;
  if (const auto* number = std::get_if<int64_t>(&attribute.value))
    return *number == 1 ? is_one_of({"spatial", "stash_type"})
                        : *number == 0 && is_one_of({"allowzero", "antialias", "batch_dims", "block_size", "ceil_mode",
                                                     "layout", "noop_with_empty_axes", "output_dtype", "precision",
                                                     "select_last_index", "training_mode"});
  if (const auto* text = std::get_if<std::string>(&attribute.value))
    return (attribute.name == "reduction" && *text == "none") ||
           (attribute.name == "keep_aspect_ratio_policy" && *text == "stretch");
  const auto* list = std::get_if<Ints>(&attribute.value);
  return list && attribute.name == "dilations" && std::ranges::count(*list, 1) == std::ssize(*list);
}

}  // namespace ortx::opsets
