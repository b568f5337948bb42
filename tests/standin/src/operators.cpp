#include "operators.h"

#include "status.h"

namespace standin {
namespace {

constexpr size_t kMaxRank = 8;
constexpr DtypeSet kClippable = kFloats | bit(ACL_DOUBLE) | kInts;

[[noreturn]] void refuse(const std::string& why) { throw Failure{kInvalidParam, why}; }

void require_type(const Settings& card, const char* role, Dtype type, DtypeSet allowed) {
    if (!(card.family & (kA2 | kA3 | k950))) allowed &= ~bit(ACL_BF16);
    if (!among(type, allowed))
        refuse(std::string(role) + " not implemented for " + name_of(type) + " on " + card.soc + ".");
}

void require_castable(const char* role, Dtype from, Dtype to) {
    if (!castable(from, to)) refuse(role + (" " + name_of(from)) + " cannot be cast to " + name_of(to) + ".");
}

void require_out_shape(const Arguments& args, const Dims& shape) {
    if (args.out().shape != shape)
        refuse("Shape of out should be " + name_of(shape) + ", but is " + name_of(args.out().shape) + ".");
}

Engine core_if(bool supported) { return supported ? Engine::kAiCore : Engine::kAiCpu; }

Value apply(Chain& chain, const char* kernel, Engine engine, Value value) {
    return chain.kernel(kernel, engine, {value}, value.dtype, value.numel);
}

void add_950_scratch(const Settings& card, Chain& chain) {
    if (card.family == k950) chain.add_scratch(16 << 20);
}

void check_nothing(const Settings&, const Arguments&) {}

void check_unary(const Settings&, const Arguments& args) { require_out_shape(args, args.self().shape); }

// Integer input is cast to `for_integers` first. Only kFloats have an AI Core kernel.
template <class F>
void build_unary(const Arguments& args, Chain& chain, const char* kernel, Dtype for_integers, F function) {
    Dtype computed = among(args.self().dtype, kIntegral) ? for_integers : args.self().dtype;
    chain.output(apply(chain, kernel, core_if(among(computed, kFloats)), chain.cast(chain.input(0), computed)));
    auto unary = [function](auto x, auto) { return function(x); };
    chain.plan.arithmetic =
        among(computed, kComplex) ? elementwise<Complex>(computed, unary) : elementwise<double>(computed, unary);
}

void check_tanh(const Settings& card, const Arguments& args) {
    check_unary(card, args);
    aclFormat format = args.self().format;
    bool is_public = false;
    for (aclFormat known : {ACL_FORMAT_ND, ACL_FORMAT_NCHW, ACL_FORMAT_NHWC, ACL_FORMAT_HWCN, ACL_FORMAT_NDHWC,
                            ACL_FORMAT_NCDHW, ACL_FORMAT_NC, ACL_FORMAT_NCL})
        is_public |= format == known;
    if (!is_public) refuse("Private formats are not supported.");
    if (format != args.out().format) refuse("Formats of self and out should be equal.");
}

void build_tanh(const Settings& card, const Arguments& args, Chain& chain) {
    add_950_scratch(card, chain);
    build_unary(args, chain, "Tanh", ACL_FLOAT, [](auto x) { return std::tanh(x); });
}

void build_sinh(const Settings& card, const Arguments& args, Chain& chain) {
    add_950_scratch(card, chain);
    build_unary(args, chain, "Sinh", args.out().dtype, [](auto x) { return std::sinh(x); });
}

void build_sigmoid(const Settings&, const Arguments& args, Chain& chain) {
    build_unary(args, chain, "Sigmoid", args.out().dtype, [](auto x) { return 1.0 / (1.0 + std::exp(-x)); });
}

void check_hardtanh(const Settings& card, const Arguments& args) {
    check_unary(card, args);
    if (args.out().dtype != args.self().dtype) refuse("Dtypes of self and out should be equal.");
    const Scalar &low = args.scalars[0], &high = args.scalars[1];
    require_type(card, "clipValueMin", low.dtype, kClippable);
    require_type(card, "clipValueMax", high.dtype, kClippable);
    bool reversed = among(low.dtype, kInts) ? value_of<int64_t>(low) > value_of<int64_t>(high)
                                            : value_of<double>(low) > value_of<double>(high);
    if (reversed) refuse("clipValueMin should not be greater than clipValueMax.");
}

// The bounds are converted to the tensor's type, so a negative bound on uint8 wraps.
template <class T>
Arithmetic clip(const Arguments& args) {
    Dtype type = args.self().dtype;
    T low = value_of<T>(convert(args.scalars[0], type)), high = value_of<T>(convert(args.scalars[1], type));
    return elementwise<T>(type, [=](T x, T) { return std::min(std::max(x, low), high); });
}

void build_hardtanh(const Settings&, const Arguments& args, Chain& chain) {
    Dtype type = args.self().dtype;
    Engine engine = core_if(among(type, kFloats | bit(ACL_INT32) | bit(ACL_INT64)));
    chain.output(apply(chain, "ClipByValueV2", engine, chain.input(0)));
    chain.plan.arithmetic = among(type, kInts) ? clip<int64_t>(args) : clip<double>(args);
}

void check_add_relu(const Settings&, const Arguments& args) {
    Dtype promoted = promote(args.self().dtype, args.tensors[1]->dtype);
    require_castable("Alpha dtype", args.scalars[0].dtype, promoted);
    require_castable("Promoted dtype", promoted, args.out().dtype);
    require_out_shape(args, broadcast(args.self().shape, args.tensors[1]->shape));
}

Arithmetic add_relu(Dtype computed, const Scalar& alpha) {
    if (computed == ACL_FLOAT)
        return elementwise<double>(computed, [scale = float(value_of<double>(alpha))](float a, float b) {
            return std::max(a + scale * b, 0.0f);
        });
    int unused_bits = 64 - 8 * item_size(computed);
    return elementwise<int64_t>(computed, [=, scale = value_of<int64_t>(alpha)](uint64_t a, uint64_t b) {
        int64_t wrapped = int64_t((a + scale * b) << unused_bits) >> unused_bits;
        return computed == ACL_UINT8 ? wrapped : std::max<int64_t>(wrapped, 0);
    });
}

void build_add_relu(const Settings& card, const Arguments& args, Chain& chain) {
    Dtype promoted = promote(args.self().dtype, args.tensors[1]->dtype);
    Dtype computed = among(promoted, kFloats) ? ACL_FLOAT : promoted;
    if (computed != ACL_UINT8) add_950_scratch(card, chain);

    Value self = chain.input(0), other = chain.input(1);
    bool scaled = float(value_of<double>(args.scalars[0])) != 1;
    DtypeSet pair = bit(self.dtype) | bit(other.dtype);
    bool mixed_add = !scaled && (pair & bit(ACL_FLOAT)) && (pair & kHalves);
    if (!mixed_add) {
        self = chain.cast(self, computed);
        other = chain.cast(other, computed);
    }
    bool axpy = scaled && among(computed, bit(ACL_FLOAT) | bit(ACL_INT32));
    if (scaled && !axpy) other = apply(chain, "Mul", core_if(computed != ACL_INT16 || card.family == k950), other);
    Value sum = chain.kernel(axpy ? "Axpy" : "Add", core_if(computed != ACL_INT16), {self, other}, computed,
                             args.out().numel());
    if (computed == ACL_INT16) sum = chain.cast(sum, ACL_INT32);
    chain.output(computed == ACL_UINT8 ? sum : apply(chain, "Relu", Engine::kAiCore, sum));
    chain.plan.arithmetic = add_relu(computed, args.scalars[0]);
}

// x1 @ x2 of int8, with x2 in NZ, times a scale for each row and one for each column.

void check_quant_matmul(const Settings&, const Arguments& args) {
    const Layout &x1 = args.self(), &x2 = *args.tensors[1];
    if (x1.dtype != ACL_INT8 || x2.dtype != ACL_INT8 || x2.format != ACL_FORMAT_FRACTAL_NZ)
        refuse("The factors should be int8, and x2 in FRACTAL_NZ.");
    if (x1.shape.size() != 2 || x2.shape.size() != 2 || x1.shape[1] != x2.shape[0] || x2.storage.size() != 4)
        refuse("The shapes of x1 and x2 do not fit.");
    require_out_shape(args, {x1.shape[0], x2.shape[1]});
}

void build_quant_matmul(const Settings& card, const Arguments& args, Chain& chain) {
    const Layout& x2 = *args.tensors[1];
    int64_t depth = x2.shape[0], width = x2.shape[1];
    bool n_by_k = x2.strides[0] == 1;
    // A 310P has one kernel with a scale for each row, and nothing refuses the other layout. It takes N from the
    // stored rows: quant_batch_matmul_v3_tiling_arch20.cpp in hicann/ops-nn.
    if (card.family == k310P && !n_by_k) {
        chain.plan.overruns = depth != width;
        n_by_k = true;
    }
    chain.plan.kernels.push_back({"QuantBatchMatmulV3", Engine::kAiCore, {}});
    for (int tensor : {0, 1, 4})
        chain.plan.kernels.back().buffers.push_back({tensor, 0, args.tensors[tensor]->span_bytes()});
    chain.plan.arithmetic = [=](const std::vector<Operand>& in, Operand out) {
        const Dims& tiles = in[1].layout->storage;
        auto stored = [&](int64_t row, int64_t column) {
            return int8_t(in[1].first[(column / tiles[3] * tiles[1] * tiles[2] + row) * tiles[3] + column % tiles[3]]);
        };
        auto scale = [&](int tensor, int64_t at) { return reinterpret_cast<const float*>(in[tensor].first)[at]; };
        std::vector<double> values;
        for (int64_t m = 0; m < out.layout->shape[0]; ++m)
            for (int64_t n = 0; n < width; ++n) {
                int64_t sum = 0;
                for (int64_t k = 0; k < depth; ++k)
                    sum += int8_t(in[0].first[m * depth + k]) * (n_by_k ? stored(n, k) : stored(k, n));
                values.push_back(double(sum) * scale(2, m) * scale(3, n));
            }
        Layout dense = Layout::dense(ACL_DOUBLE, out.layout->shape);
        converting_copy(ACL_DOUBLE, out.layout->dtype)({{&dense, reinterpret_cast<uint8_t*>(values.data())}}, out);
    };
}

// The rest serve torch's copy_, fill_ and sum. Each is one kernel, whatever the layout.

void single_kernel(const Arguments& args, Chain& chain, const char* name) {
    Kernel kernel{name, Engine::kAiCore, {}};
    for (size_t i = 0; i < args.tensors.size(); ++i)
        kernel.buffers.push_back({int(i), 0, args.tensors[i]->span_bytes()});
    chain.plan.kernels.push_back(std::move(kernel));
}

void check_copy(const Settings&, const Arguments& args) {
    require_out_shape(args, broadcast(args.self().shape, args.out().shape));
}

void build_copy(const Settings&, const Arguments& args, Chain& chain) {
    const Layout &from = args.self(), &to = args.out();
    single_kernel(args, chain, "TensorMove");
    chain.plan.arithmetic = converting_copy(from.dtype, to.dtype);
    chain.plan.copies_bytes =
        from.dtype == to.dtype && from.numel() == to.numel() && from.contiguous() && to.contiguous();
}

void build_fill(const Settings&, const Arguments& args, Chain& chain) {
    Scalar value = convert(args.scalars[0], args.out().dtype);
    single_kernel(args, chain, "Fill");
    chain.plan.arithmetic = constant(value);
    if (args.out().contiguous()) chain.plan.fills_with = value;
}

Dims summed_shape(const Arguments& args) {
    Dims shape = args.self().shape;
    int64_t rank = shape.size();
    if (args.integers.empty() || rank == 0) return Dims(rank, 1);
    for (int64_t axis : args.integers) {
        if (axis < -rank || axis >= rank) refuse("Axis " + std::to_string(axis) + " is out of range.");
        shape[(axis + rank) % rank] = 1;
    }
    return shape;
}

void check_sum(const Settings&, const Arguments& args) {
    if (product(summed_shape(args)) != args.out().numel()) refuse("Shape of out does not fit the summed axes.");
}

void build_sum(const Settings& card, const Arguments& args, Chain& chain) {
    single_kernel(args, chain, "ReduceSum");
    chain.plan.kernels.back().outer_us = card.mix_us;
    chain.plan.arithmetic = sum_to(summed_shape(args));
}

constexpr Operator kOperators[] = {
    {"Hardtanh", kEveryFamily & ~k310B, kClippable, kClippable, check_hardtanh, build_hardtanh},
    {"Tanh", k910 | kA2 | kA3 | k950, kFloats | kIntegral, kFloats, check_tanh, build_tanh},
    {"Sinh", k310P | k910 | kA2 | kA3, kModelled, kInexact, check_unary, build_sinh},
    {"Sigmoid", kEveryFamily, kModelled, kInexact, check_unary, build_sigmoid},
    {"AddRelu", k910 | kA2 | kA3 | k950, kFloats | kInts, kModelled, check_add_relu, build_add_relu},
    {"QuantMatmul", k310P | kA2 | kA3 | k950, bit(ACL_INT8) | bit(ACL_FLOAT), kHalves, check_quant_matmul,
     build_quant_matmul},
    {"Copy", kEveryFamily, kModelled, kModelled, check_copy, build_copy},
    {"Fill", kEveryFamily, 0, kModelled, check_nothing, build_fill},
    {"ReduceSum", kEveryFamily, kModelled & ~kComplex, kModelled & ~kComplex, check_sum, build_sum},
};

}  // namespace

const Operator& find_operator(const std::string& name) {
    for (const auto& op : kOperators)
        if (name == op.name) return op;
    refuse("The stand-in has no operator " + name + ".");
}

Plan make_plan(const Settings& card, const Operator& op, const Arguments& arguments) {
    for (const auto& tensor : arguments.tensors) {
        bool is_out = &tensor == &arguments.tensors.back();
        require_type(card, is_out ? "Output" : "Input", tensor->dtype, is_out ? op.outputs : op.inputs);
        if (tensor->shape.size() > kMaxRank) refuse("A tensor cannot have more than 8 dimensions.");
    }
    op.check(card, arguments);

    Chain chain(card, arguments);
    if (arguments.out().numel() > 0) {
        if (!(op.documented_on & card.family) && !card.accept_undocumented)
            throw Failure{kNoKernel, std::string("No kernel of ") + op.name + " was found for " + card.soc + "."};
        op.build(card, arguments, chain);
    }
    for (const Layout* tensor : arguments.tensors) chain.plan.tensors.push_back(*tensor);
    if (auto factor = card.slowdown.find(op.name); factor != card.slowdown.end())
        chain.plan.slowdown = factor->second;
    return std::move(chain.plan);
}

}  // namespace standin
