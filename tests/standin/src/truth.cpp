// The model's own answer for one launch, for Card.true_device_us. It opens no device and writes no report.
#include <cstdio>

#include "operators.h"
#include "status.h"

using namespace standin;

static Dtype usual_output(const Operator& op, const std::vector<Layout>& layouts) {
    Dtype promoted = promote(layouts.front().dtype, layouts[layouts.size() - 2].dtype);
    return among(promoted, op.outputs) ? promoted : ACL_FLOAT;
}

// `dtypes` has the inputs, then the output or -1. Writes the kernels' names, or the refusal, to `text`.
extern "C" int standin_truth(const char* folder, const char* name, const int* dtypes, int count, int64_t numel,
                             bool warm, bool inplace, double alpha, double* device_us, uint64_t* workspace,
                             char* text, size_t capacity) try {
    Settings card(folder);
    const Operator& op = find_operator(name);
    std::vector<Layout> layouts;
    Arguments arguments;
    Addresses addresses;
    for (int i = 0; i < count; ++i) layouts.push_back(Layout::dense(Dtype(dtypes[i]), {numel}));
    if (layouts.back().dtype == ACL_DT_UNDEFINED) layouts.back().dtype = usual_output(op, layouts);
    for (const auto& layout : layouts) {
        arguments.tensors.push_back(&layout);
        addresses.tensors.push_back(uint64_t(arguments.tensors.size()) << 48);
    }
    if (inplace) addresses.tensors.back() = addresses.tensors.front();
    arguments.scalars.assign(2, scalar_of(alpha, alpha == std::floor(alpha) ? ACL_INT64 : ACL_DOUBLE));

    Plan plan = make_plan(card, op, arguments);
    L2 l2(card.l2_bytes);
    for (int pass = 0; pass <= warm; ++pass) {
        *device_us = 0;
        for (const auto& kernel : plan.kernels) *device_us += plan.slowdown * kernel_us(card, kernel, addresses, l2);
    }
    *workspace = plan.workspace;
    std::string names;
    for (const auto& kernel : plan.kernels)
        names += kernel.name + std::string(kernel.engine == Engine::kAiCpu ? "(CPU) " : " ");
    std::snprintf(text, capacity, "%s", names.c_str());
    return 0;
} catch (const Failure& failure) {
    std::snprintf(text, capacity, "%s", failure.text.c_str());
    return failure.code;
}
