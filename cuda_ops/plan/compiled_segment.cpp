#include "cuda_ops/plan/compiled_segment.h"

#include <algorithm>
#include <ranges>

#include "engine/check/tolerance.h"
#include "engine/graph/host_values.h"
#include "registry/rewrites/fused.h"
#include "registry/rewrites/quantized/with_quantizer.h"

namespace ortx::cuda {
namespace {

// The coarsest type that a node rounds to: in its results, between the parts of a fused node, or in its operands.
DType rounding_of(const Graph& graph, const Node& node, const std::vector<Array>& results, Precision precision) {
  std::vector<DType> types{DType::f64};
  for (const Array& result : results) types.push_back(result.type);
  for (const Type& type : graph.types(node.outputs)) types.push_back(type.element);
  if (const Graph* fused = fused_body(*node.op))
    for (const Node& inner : fused->nodes) types.push_back(fused->type(inner.outputs[0]).element);
  // TF32 has the digits of float16.
  if (precision != Precision::model) types.push_back(precision == Precision::bf16 ? DType::bf16 : DType::f16);
  return std::ranges::max(types, {}, unit_roundoff);
}

bool uses_buffer(const Form& form, BufferId id) {
  return std::ranges::count(form.results, id, &Array::buffer) > 0 ||
         std::ranges::any_of(form.launches, [&](const RecordedLaunch& launch) {
           return std::ranges::count(launch.arguments.pointers, id, &Argument::Pointer::buffer) > 0;
         });
}

void replace_buffer(Form& form, BufferId from, BufferId to) {
  for (Array& result : form.results)
    if (result.buffer == from) result.buffer = to;
  for (RecordedLaunch& launch : form.launches) {
    for (Argument::Pointer& pointer : launch.arguments.pointers)
      if (pointer.buffer == from) pointer.buffer = to;
    std::ranges::replace(launch.reads, from, to);
    std::ranges::replace(launch.writes, from, to);
    for (auto& [input, output] : launch.in_place)
      if (output == from) output = to;
  }
}

}  // namespace

CompiledSegment::CompiledSegment(const Graph& graph, PlanOptions options, const Target& target,
                                 DeviceOptions device_options, Chooser chooser)
    : graph_(graph),
      options_(std::move(options)),
      device_options_(std::move(device_options)),
      chooser_(std::move(chooser)),
      storage_(plan_storage(graph, options_)),
      slots_(find_concat_slots(graph, storage_)),
      moment_sources_(find_moment_sources(graph)),
      gpu_(target, chooser_, device_options_.separate_buffers),
      forms_(graph.nodes.size() + 1),
      array_of_(graph.values.size(), kNoArray) {
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Tensor& tensor = graph.tensor(graph.inputs[i]);
    const Buffer buffer{.role = Buffer::Role::input, .index = i};
    add_source(
        graph.inputs[i],
        is_packed(tensor.type())
            ? gpu_.add_buffer(buffer, DType::u8, Layout::dense({ceil_div(tensor.size(), 8 / bits_of(tensor.type()))}))
            : gpu_.add_buffer(buffer, tensor.type(), Layout::dense(tensor.shape())));
  }

  for (const ValueId id : moment_sources_.wanted) moments_of_[id] = kNoArray;
  for (const ConcatSlot& slot : slots_)
    if (slot.whole != kNoValue) concats_in_place_[slot.whole] = nullptr;
  for (const Node& node : graph.nodes)
    if (!node.outputs.empty() && concats_in_place_.contains(node.outputs[0]))
      concats_in_place_[node.outputs[0]] = &node;

  const auto add_constants = [&](const ValueIds& ids) {
    for (const ValueId id : ids)
      if (graph.is_constant(id) && array_of_[id] == kNoArray) add_source(id, gpu_.constant_bytes(graph.tensor(id)));
  };
  for (const Node& node : graph.nodes) add_constants(node.inputs);
  add_constants(graph.outputs);
  arrival_.launches = std::move(gpu_.launches());
  Trace::current().blame([] { return "the segment's inputs"; });
}

// Unpacking is work of its own, so that it never runs for weights that their kernel takes packed.
void CompiledSegment::add_source(ValueId id, const Array& bytes) {
  const Tensor& tensor = graph_.tensor(id);
  Array elements = bytes;
  if (is_packed(tensor.type())) {
    packed_[id] = bytes;
    gpu_.record_work({}, [&] { elements = gpu_.unpack(bytes, tensor.type(), tensor.shape()); });
  }
  array_of_[id] = intern(elements);
}

ArrayId CompiledSegment::intern(const Array& array) {
  if (!array) return kNoArray;
  std::vector<Size::Identity> key{Size(array.buffer).identity(), Size(static_cast<int>(array.type)).identity(),
                                  array.layout.offset.resolved().identity()};
  for (const Shape* sizes : {&array.layout.shape, &array.layout.strides})
    for (const Size size : *sizes) key.push_back(size.resolved().identity());
  const auto [entry, is_new] = array_numbers_.try_emplace(std::move(key), static_cast<ArrayId>(arrays_.size()));
  if (is_new) arrays_.push_back(array);
  return entry->second;
}

std::vector<const Form*> CompiledSegment::choose_forms(Stream stream) {
  std::vector<const Form*> chosen{&arrival_};
  chosen.reserve(forms_.size() + 1);
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    const Node& node = graph_.nodes[i];
    const ValueId source = moment_sources_.of_node[i];
    const ArrayId moments = source == kNoValue ? kNoArray : moments_of_[source];
    const Form& form = *chosen.emplace_back(&form_for(i, node.inputs, moments, stream));
    if (wants_moments(node)) moments_of_[node.outputs[0]] = form.output_moments;
    for (size_t k = 0; k < node.outputs.size(); ++k)
      if (node.outputs[k] != kNoValue) array_of_[node.outputs[k]] = form.outputs[k];
  }
  chosen.push_back(&form_for(graph_.nodes.size(), graph_.outputs, kNoArray, stream));
  return chosen;
}

const Form& CompiledSegment::form_for(size_t place, const ValueIds& inputs, ArrayId moments, Stream stream) {
  Trace& trace = Trace::current();
  const auto array_of = [&](ValueId id) { return id == kNoValue ? kNoArray : array_of_[id]; };
  for (const auto& form : forms_[place])
    if (trace.holds(form->conditions) && std::ranges::equal(inputs, form->inputs, {}, array_of) &&
        form->input_moments == moments && form->stream.value_or(stream.id) == stream.id)
      return *form;

  auto form = std::make_unique<Form>();
  std::ranges::transform(inputs, std::back_inserter(form->inputs), array_of);
  form->input_moments = moments;
  gpu_.begin(stream.libraries);
  form->conditions = trace.conditions_of([&] {
    if (place == graph_.nodes.size()) return record_outputs(*form);
    with_context([&] { return describe(graph_.nodes[place]); }, [&] { record_node(place, *form); });
  });
  if (gpu_.asked_for_libraries()) form->stream = stream.id;
  for (const Array& result : form->results) form->outputs.push_back(intern(result));

  most_forms_ = std::max(most_forms_, forms_[place].size() + 1);
  return *forms_[place].emplace_back(std::move(form));
}

// A traced tensor gets a buffer, which is written only if a kernel turns out to read it.
std::vector<Array> CompiledSegment::arrays_for(const ValueIds& values, const Form& form) {
  std::vector<Array> arrays;
  for (size_t i = 0; i < values.size(); ++i)
    if (form.inputs[i] != kNoArray)
      arrays.push_back(arrays_[form.inputs[i]]);
    else if (values[i] != kNoValue)
      arrays.push_back(gpu_.add_buffer({.role = Buffer::Role::per_shape}, graph_.type(values[i]).element,
                                       Layout::dense(graph_.shape(values[i]))));
    else
      arrays.emplace_back();
  return arrays;
}

void CompiledSegment::write_traced_inputs(const ValueIds& values, const std::vector<Array>& arrays,
                                          const Origins& origins, Form& form) {
  form.launches = std::exchange(gpu_.launches(), {});
  for (size_t i = 0; i < values.size(); ++i) {
    if (form.inputs[i] != kNoArray || !arrays[i] || !uses_buffer(form, arrays[i].buffer)) continue;
    const Tensor& traced = graph_.tensor(values[i]);
    gpu_.record_work({.origins = origins}, [&] {
      gpu_.for_each(traced.size(), {"device/entry.cuh", fmt::format("write_sizes<{}>", is_float(traced.type()))},
                    dims(traced.sizes()), arrays[i]);
    });
  }
  form.launches.insert(form.launches.begin(), gpu_.launches().begin(), gpu_.launches().end());
}

bool CompiledSegment::wants_moments(const Node& node) const {
  return !node.outputs.empty() && !node.op->as<WithQuantizer>() && moments_of_.contains(node.outputs[0]);
}

void CompiledSegment::record_node(size_t index, Form& form) {
  const Node& node = graph_.nodes[index];
  const auto first_own_buffer = static_cast<BufferId>(table().buffers.size());
  const std::vector<Array> arrays = arrays_for(node.inputs, form);

  Recorder::Moments moments{.of_input = form.input_moments == kNoArray ? Array{} : arrays_[form.input_moments],
                            .are_wanted = wants_moments(node)};
  Recorder::Work work{.origins = node.origins,
                      .variability = is_random(node) ? Variability::per_run : Variability::constant,
                      .arrays = arrays,
                      .precision = storage_.nodes[index],
                      .moments = &moments};
  for (size_t i = 0; i < arrays.size(); ++i) {
    const auto packed = packed_.find(node.inputs[i]);
    work.packed.push_back(packed == packed_.end() ? Array{} : packed->second);
    if (arrays[i]) work.variability = std::max(work.variability, gpu_.variability(arrays[i]));
  }
  for (const ValueId id : node.outputs)
    work.results.push_back(id == kNoValue ? Recorder::Result{}
                                          : Recorder::Result{storage_.values[id].type, storage_.values[id].row_major});
  if (const ValueId id = node.outputs.empty() ? kNoValue : node.outputs[0];
      id != kNoValue && work.variability == Variability::per_run &&
      (slots_[id].whole != kNoValue || concats_in_place_.contains(id)))
    work.results[0].place = [this, id](const Ints& order) { return place_in_concat(id, order); };

  form.results = Lowering{gpu_, device_options_, options_, chooser_}.lower(graph_, node, std::move(work));
  form.output_moments = intern(moments.of_output);
  write_traced_inputs(node.inputs, arrays, node.origins, form);
  use_lasting_buffers(index, first_own_buffer, form);
  if (options_.stepwise) form.rounding = rounding_of(graph_, node, form.results, storage_.nodes[index]);
}

// Where a value lies if it is, or is part of, the output of a Concat whose axes are in this order. A slice that would
// allow only narrower vectors than a buffer of its own is not worth having.
Array CompiledSegment::place_in_concat(ValueId id, const Ints& order) {
  std::vector<ValueId> nesting{id};
  while (slots_[nesting.back()].whole != kNoValue) nesting.push_back(slots_[nesting.back()].whole);
  const ValueId outermost = nesting.back();
  nesting.pop_back();
  if (graph_.tensor(id).size() == 0) return {};

  const DType type = storage_.values[id].type;
  const auto [entry, is_new] = concat_arrays_.try_emplace({outermost, order});
  if (is_new) {
    entry->second = gpu_.add_buffer({.role = Buffer::Role::arena}, type, Layout::dense(graph_.shape(outermost), order));
    makers_[entry->second.buffer] = concats_in_place_.at(outermost);
  }
  Array array = entry->second;
  for (const ValueId part : nesting | std::views::reverse)
    array = array.sliced(slots_[part].axis, slots_[part].start, graph_.shape(part)[slots_[part].axis]);

  const Array alone = array.with(Layout::dense(graph_.shape(id), order));
  return array.vector_width(order.back()) == alone.vector_width(order.back()) ? array : Array{};
}

// All forms of a node write an output to one buffer. So a new tile for this node needs no new form of the next.
void CompiledSegment::use_lasting_buffers(size_t index, BufferId first_own_buffer, Form& form) {
  for (size_t i = 0; i < form.results.size(); ++i) {
    const BufferId own = form.results[i].buffer;
    if (own < first_own_buffer) continue;
    const Buffer& buffer = table().buffers[own];
    if (buffer.is_resident() || !makers_.try_emplace(own, &graph_.nodes[index]).second) continue;
    const BufferId lasting =
        lasting_buffers_.try_emplace({index, i, buffer.role, buffer.bytes.identity()}, own).first->second;
    if (lasting != own) replace_buffer(form, own, lasting);
  }
}

// A kernel writes straight into the caller's tensor whenever its result already has the right form.
void CompiledSegment::record_outputs(Form& form) {
  const std::vector<Array> arrays = arrays_for(graph_.outputs, form);
  std::set<BufferId> taken;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Tensor& declared = graph_.tensor(graph_.outputs[i]);
    Array result = arrays[i];
    const auto maker = makers_.find(result.buffer);
    gpu_.record_work({.origins = maker == makers_.end() ? Origins{} : maker->second->origins}, [&] {
      if (is_packed(declared.type())) result = gpu_.pack(result);
      const DType type = is_packed(declared.type()) ? DType::u8 : declared.type();
      const Buffer& holder = table().buffers[result.buffer];
      if (holder.role == Buffer::Role::arena && result.type == type && result.layout.offset == 0 &&
          result.layout.is_dense() && holder.bytes == result.size() * result.element_bytes() &&
          taken.insert(result.buffer).second)
        return;
      const Array copy = gpu_.scratch(type, result.shape());
      gpu_.copy(result, copy);
      result = copy;
    });
    form.results.push_back(result);
  }
  write_traced_inputs(graph_.outputs, arrays, {}, form);
}

}  // namespace ortx::cuda
