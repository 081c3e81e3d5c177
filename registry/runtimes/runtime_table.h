// A runtime's kernels as data: ONNX Runtime's, or ortx's own laid out the same way.
#pragma once

#include <array>
#include <climits>
#include <set>

#include "engine/onnx/schemas.h"

namespace ortx {

class TypeSet {
 public:
  void add(const Type& type) { sets_[slot(type)] = sets_[slot(type)] | DTypeSet{type.element}; }
  bool contains(const Type& type) const { return sets_[slot(type)].contains(type.element); }
  Types list() const;
  bool operator==(const TypeSet&) const = default;

 private:
  static size_t slot(const Type& type) { return (type.sequence ? 1 : 0) + (type.optional ? 2 : 0); }
  std::array<DTypeSet, 4> sets_;
};

enum class Processor : uint8_t { cuda, cpu };
std::string_view format_as(Processor processor);

struct TypeConstraint {
  std::string name;  // A type parameter of the schema, or the name of an operand.
  TypeSet types;
  bool operator==(const TypeConstraint&) const = default;
};

struct KernelRow {
  static constexpr int kOpenEnded = INT_MAX;

  Processor processor = Processor::cuda;
  std::string domain;
  std::string op;
  int first_version = 0;
  int last_version = 0;
  std::vector<TypeConstraint> constraints;

  // An open-ended kernel serves only the version that it was written for.
  bool serves(int version) const {
    return version == first_version ||
           (version > first_version && version <= last_version && last_version != kOpenEnded);
  }
};

using SchemaHistory = std::vector<const Schema*>;

struct RuntimeTable {
  std::string runtime;
  std::string version;  // Empty if the source does not tell.
  int newest_opset = 0;
  int released_opset = 0;  // A later one loads only on request. 0 if the source does not tell.
  std::vector<KernelRow> kernels;
  std::span<const Schema> onnx_schemas;
  std::vector<Schema> own_schemas;      // For operators beyond ONNX. Operands have only their type parameters.
  Strings notes;                        // What the source leaves uncertain.
  std::set<std::string> unknown_types;  // Spellings in the source that name no element type.

  void sort();  // The look-ups need it.
  std::string name() const { return version.empty() ? runtime : runtime + " " + version; }
  std::span<const KernelRow> find(Processor processor, std::string_view domain, std::string_view op) const;
  SchemaHistory history(std::string_view domain, std::string_view op) const;
  const Schema* schema(std::string_view domain, std::string_view op, int opset) const;
  // The last opset at which a kernel is used.
  int reach(const KernelRow& kernel) const;
  // The types of the kernel's first input, or of its first output if it has no input.
  Types leading_types(const KernelRow& kernel) const;
};

// The schemas of one operator, out of a sorted list.
std::span<const Schema> schemas_of(std::span<const Schema> schemas, std::string_view domain, std::string_view op);

// The first input, or the first output if there is none.
const FormalOperand* leading_operand(const Schema& schema);

std::string qualified_name(std::string_view domain, std::string_view op);  // Relu, com.microsoft.Gelu

// The numbers of a release, for comparing: 1.22 and 1.22.0 give the same. Empty if the text is not a release.
Ints release_numbers(std::string_view version);

}  // namespace ortx
