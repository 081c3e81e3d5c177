// Einsum as a series of matrix products.
#include <algorithm>
#include <map>

#include "registry/ops/helpers/operands.h"

namespace ortx {
namespace {

// A letter is its own label. The axes of an ellipsis are -1 for the last, -2 for the one before, and so on.
using Labels = Ints;
constexpr int64_t kEllipsis = '.';

bool contains(const Labels& labels, int64_t label) { return std::ranges::find(labels, label) != labels.end(); }

Labels joined(std::initializer_list<Labels> parts) {
  Labels labels;
  for (const Labels& part : parts) labels.insert(labels.end(), part.begin(), part.end());
  return labels;
}

Labels among(Labels labels, const Labels& others, bool wanted = true) {
  std::erase_if(labels, [&](int64_t label) { return contains(others, label) != wanted; });
  return labels;
}

Labels parse_term(std::string_view text) {
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (text.substr(i).starts_with("...") && !contains(labels, kEllipsis))
      i += 2;
    else if ((c < 'a' || c > 'z') && (c < 'A' || c > 'Z'))
      throw ModelError("the equation's term {:?} must have only letters and at most one \"...\"", text);
    labels.push_back(c);
  }
  return labels;
}

Labels spelt_out(Labels labels, int64_t ellipsis_rank) {
  auto place = std::ranges::find(labels, kEllipsis);
  if (place == labels.end()) return labels;
  place = labels.erase(place);
  for (int64_t axis = 1; axis <= ellipsis_rank; ++axis) place = labels.insert(place, -axis);
  return labels;
}

// Its labels differ from each other, and it has no axis of size 1, which is how such an axis broadcasts.
struct Term {
  ValueId value;
  Labels labels;
};

class Contraction {
 public:
  explicit Contraction(Decomposer& graph) : graph_(graph) {}

  void add(ValueId value, const Labels& labels) {
    const Shape shape = graph_.shape(value);
    Labels kept;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t& size = sizes_.try_emplace(labels[axis], 1).first->second;
      if (shape[axis] == 1) continue;
      if (size != 1 && size != shape[axis])
        throw ModelError("axis {} of {} has size {}, but its label has size {} elsewhere", axis, describe(shape),
                         shape[axis], size);
      size = shape[axis];
      kept.push_back(labels[axis]);
    }
    terms_.push_back(without_repeats({graph_.reshape(value, shape_of(kept)), kept}));
  }

  ValueId finish(const Labels& output, DType sum_type) {
    output_ = output;
    // One product rounds once, so its operands can stay narrow.
    const bool one_product = terms_.size() == 2 && lone_labels(0).empty() && lone_labels(1).empty();
    for (size_t i = 0; i < terms_.size(); ++i) {
      Term& term = terms_[i];
      if (!one_product || !is_half(graph_.type(term.value))) term.value = graph_.cast(term.value, sum_type);
      const Labels lone = lone_labels(i);
      if (lone.empty()) continue;
      term = {graph_.add("ReduceSum", {term.value, graph_.ints(axes_of(term, lone))}, {{"keepdims", 0}}),
              among(term.labels, lone, false)};
    }
    while (terms_.size() > 1) {
      const size_t partner = best_partner();
      terms_[0] = product(terms_[0], terms_[partner], needed_beyond(0, partner));
      terms_.erase(terms_.begin() + static_cast<ptrdiff_t>(partner));
    }
    return arranged(terms_[0], among(output, terms_[0].labels), shape_of(output));
  }

 private:
  Shape shape_of(Labels labels) const {
    for (int64_t& label : labels) label = sizes_.at(label);
    return labels;
  }
  int64_t size_of(const Labels& labels) const { return element_count(shape_of(labels)); }
  static Ints axes_of(const Term& term, Labels labels) {
    for (int64_t& label : labels) label = std::ranges::find(term.labels, label) - term.labels.begin();
    return labels;
  }
  ValueId arranged(const Term& term, const Labels& order, const Shape& shape) {
    return graph_.reshape(graph_.transpose(term.value, axes_of(term, order)), shape);
  }

  // Of n by n elements in a row, every (n + 1)th is on the diagonal.
  Term without_repeats(Term term) {
    for (int64_t second = 1; second < rank_of(term.labels); ++second) {
      const int64_t label = term.labels[second];
      const int64_t first = axes_of(term, {label})[0];
      if (first == second) continue;
      const Ints order = joined({among(iota(rank_of(term.labels)), {first, second}, false), {first, second}});
      Labels labels = permute(term.labels, order);
      labels.pop_back();
      Shape shape = shape_of(labels);
      shape.back() = size_of({label, label});
      const ValueId square = graph_.reshape(graph_.transpose(term.value, order), shape);
      return without_repeats({graph_.slice(square, -1, 0, INT64_MAX, sizes_.at(label) + 1), labels});
    }
    return term;
  }

  // The labels of the output, and of all terms but these two.
  Labels needed_beyond(size_t a, size_t b) const {
    Labels labels = output_;
    for (size_t i = 0; i < terms_.size(); ++i)
      if (i != a && i != b) labels = joined({labels, among(terms_[i].labels, labels, false)});
    return labels;
  }
  Labels lone_labels(size_t i) const { return among(terms_[i].labels, needed_beyond(i, i), false); }

  // The term whose product with the first has the fewest elements.
  size_t best_partner() const {
    std::vector<double> costs;
    for (size_t i = 1; i < terms_.size(); ++i) {
      double& cost = costs.emplace_back(1);
      for (const int64_t size : shape_of(among(needed_beyond(0, i), joined({terms_[0].labels, terms_[i].labels}))))
        cost *= static_cast<double>(size);
    }
    return 1 + (std::ranges::min_element(costs) - costs.begin());
  }

  Term product(const Term& a, const Term& b, const Labels& needed) {
    const Labels shared = among(a.labels, b.labels);
    const Labels batch = among(shared, needed);
    const Labels summed = among(shared, needed, false);
    const Labels rows = among(a.labels, shared, false);
    const Labels columns = among(b.labels, shared, false);
    const auto matrices = [&](const Term& term, const Labels& outer, const Labels& inner) {
      return arranged(term, joined({batch, outer, inner}), joined({shape_of(batch), {size_of(outer), size_of(inner)}}));
    };
    const ValueId result =
        graph_.add(summed.empty() ? "Mul" : "MatMul", {matrices(a, rows, summed), matrices(b, summed, columns)});
    const Labels labels = joined({batch, rows, columns});
    return {graph_.reshape(result, shape_of(labels)), labels};
  }

  Decomposer& graph_;
  std::map<int64_t, int64_t> sizes_;
  std::vector<Term> terms_;
  Labels output_;
};

struct Einsum {
  static constexpr std::string_view kName = "Einsum";
  std::vector<Labels> operands;
  Labels output;

  static Einsum bind(Attributes& attributes, int) {
    auto equation = attributes.require<std::string>("equation");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    const std::string_view left = std::string_view(equation).substr(0, arrow);
    Einsum op;
    Labels letters;
    for (size_t begin = 0, end = 0; begin <= left.size(); begin = end + 1) {
      end = std::min(left.find(',', begin), left.size());
      const Labels& term = op.operands.emplace_back(parse_term(left.substr(begin, end - begin)));
      letters.insert(letters.end(), term.begin(), term.end());
    }
    if (op.operands.size() != attributes.input_count())
      throw ModelError("the equation has {} operands, but the node has {} inputs", op.operands.size(),
                       attributes.input_count());
    op.output = arrow == std::string::npos ? Labels{kEllipsis} : parse_term(equation.substr(arrow + 2));
    for (int64_t letter = 'A'; letter <= 'z'; ++letter) {
      if (arrow == std::string::npos && std::ranges::count(letters, letter) == 1) op.output.push_back(letter);
      if (std::ranges::count(op.output, letter) > (contains(letters, letter) ? 1 : 0))
        throw ModelError("the equation's output repeats {}, or no operand has it", static_cast<char>(letter));
    }
    return op;
  }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  ValueIds decompose(Decomposer& graph) const {
    Contraction contraction(graph);
    int64_t ellipsis_rank = 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Shape& shape = graph.inputs().shape(i);
      const int64_t unnamed = rank_of(shape) - rank_of(among(operands[i], {kEllipsis}, false));
      const Labels labels = spelt_out(operands[i], unnamed);
      if (labels.size() != shape.size())
        throw ModelError("input {} has shape {}, but the equation names {} axes", i, describe(shape), labels.size());
      ellipsis_rank = std::max(ellipsis_rank, unnamed);
      contraction.add(graph.input(i), labels);
    }
    const DType type = graph.type(graph.input(0));
    const DType sum_type = bits_of(type) >= 32 ? type : is_float(type) ? DType::f32 : DType::i32;
    return {graph.cast(contraction.finish(spelt_out(output, ellipsis_rank), sum_type), type)};
  }
};

}  // namespace

ORTX_OP(Einsum, "Einsum", {12, 28});

}  // namespace ortx
