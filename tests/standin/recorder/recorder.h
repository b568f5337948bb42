// What a generated stub calls: it writes down its arguments as they arrive at the C boundary.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace recorder {

struct Argument {
    const char* type;  // as in the signature, without `const`
    const void* pointer;
    int64_t integer;
    double real;
};

// Adds a line of JSON to reports/arguments.jsonl. Returns 161002 if a tensor has one of the `refused`
// dtypes, which is a bit for each aclDataType.
int record(const char* api, std::initializer_list<Argument> arguments, uint64_t refused);

// An executor that computes nothing, and its launch, which needs its descriptors alive.
void* plan(std::initializer_list<Argument> arguments);
int launch(void* executor);

// Rewrites the first size of a tensor, or of a list's first member. To pass it again is a violation.
void edit(const void* handle, int64_t first_size);

// A function of the modelled operators.
void* modelled(const char* symbol);

}  // namespace recorder
