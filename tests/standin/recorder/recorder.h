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

// A function of the modelled operators.
void* modelled(const char* symbol);

}  // namespace recorder
