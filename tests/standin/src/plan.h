// What the first phase produces: a chain of kernels, its workspace and its arithmetic.
// A plan holds no addresses, so the executor cache can share it.
#pragma once

#include <optional>

#include "arithmetic.h"
#include "l2.h"
#include "settings.h"

namespace standin {

// The arguments of a first phase. The output is the last tensor; an in-place call repeats its first.
struct Arguments {
    std::vector<const Layout*> tensors;
    std::vector<Scalar> scalars;
    Dims integers;

    const Layout& self() const { return *tensors.front(); }
    const Layout& out() const { return *tensors.back(); }
};

constexpr int kWorkspace = -1;

struct Buffer {
    int tensor;  // index among the arguments, or kWorkspace
    uint64_t offset, bytes;
};

enum class Engine { kAiCore, kAiCpu, kCopy };

struct Kernel {
    const char* name;
    Engine engine;
    std::vector<Buffer> buffers;  // inputs, then the output
    double outer_us = 0;          // what the outer task of a MIX kernel adds
};

struct Plan {
    std::vector<Layout> tensors;
    std::vector<Kernel> kernels;
    uint64_t workspace = 0;
    double slowdown = 1;
    Arithmetic arithmetic;
    std::optional<Scalar> fills_with;  // set if the result is one repeated value
    bool overruns = false;             // set if a kernel would pass the ends of its tensors
    bool copies_bytes = false;         // set if the result is the input, byte for byte

    bool uses(Engine engine) const;
};

// A dense tensor somewhere along a chain.
struct Value {
    Buffer buffer;
    Dtype dtype;
    int64_t numel;
};

// Builds a chain the way the vendor's operators do: Contiguous, Cast, kernels, Cast, ViewCopy.
class Chain {
public:
    Chain(const Settings& card, const Arguments& arguments) : card_(card), arguments_(arguments) {}

    Value input(int tensor);
    Value cast(Value value, Dtype to);
    Value kernel(const char* name, Engine engine, std::vector<Value> inputs, Dtype dtype, int64_t numel);
    void add_scratch(uint64_t bytes);
    void output(Value value);

    Plan plan;

private:
    Buffer whole(int tensor) const;

    const Settings& card_;
    const Arguments& arguments_;
};

struct Addresses {
    std::vector<uint64_t> tensors;  // of each view's first element
    uint64_t workspace = 0;

    Range of(Buffer buffer) const;
};

// Runs a kernel's traffic through `l2` and returns its time at full clock, without noise.
double kernel_us(const Settings& card, const Kernel& kernel, const Addresses& addresses, L2& l2);

}  // namespace standin
