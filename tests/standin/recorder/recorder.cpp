#include "recorder.h"

#include <dlfcn.h>

#include <cstdlib>
#include <fstream>
#include <memory>
#include <sstream>

#include "../src/arithmetic.h"
#include "../src/executor.h"

using namespace standin;

namespace recorder {
namespace {

std::string root() { return std::getenv("ASCEND_HOME_PATH"); }

void write(std::ostream& out, const Dims& values) {
    out << '[';
    for (size_t i = 0; i < values.size(); ++i) out << (i ? "," : "") << values[i];
    out << ']';
}

// As text, since JSON has no infinity.
void write(std::ostream& out, double value) { out << "\"real\":\"" << std::hexfloat << value << '"'; }

void write_tensor(std::ostream& out, Handle handle, uint64_t refused) {
    const Tensor& tensor = descriptor_at<Tensor>(handle, "a tensor argument");
    const Layout& layout = tensor.layout;
    if (tensor.edited) reject(kInvalidParam, "edited_descriptor", "a descriptor that a query rewrote is used again");
    if (among(layout.dtype, refused))
        throw Failure{kInvalidParam, "Not implemented for " + name_of(layout.dtype) + "."};
    out << "\"dtype\":" << layout.dtype << ",\"format\":" << layout.format << ",\"address\":" << tensor.base
        << ",\"offset\":" << layout.offset << ",\"shape\":";
    write(out, layout.shape);
    write(out << ",\"strides\":", layout.strides);
    write(out << ",\"storage\":", layout.storage);
}

void write_scalar(std::ostream& out, Handle handle) {
    const Scalar& scalar = descriptor_at<Scalar>(handle, "a scalar argument");
    write(out << "\"dtype\":" << scalar.dtype << ',', value_of<double>(scalar));
}

template <class Items, class F>
void write_members(std::ostream& out, const Items& items, F write_one) {
    out << "\"members\":[";
    for (const auto& item : items) {
        out << (&item == items.data() ? "{" : ",{");
        write_one(item);
        out << '}';
    }
    out << ']';
}

bool is_descriptor(const Argument& argument) {
    return argument.pointer && std::string(argument.type).rfind("acl", 0) == 0;
}

void write(std::ostream& out, const Argument& argument, uint64_t refused) {
    std::string type = argument.type;
    if (type.back() == '*' && !argument.pointer) {
        out << "\"value\":null";
    } else if (type == "aclTensor*") {
        write_tensor(out, argument.pointer, refused);
    } else if (type == "aclScalar*") {
        write_scalar(out, argument.pointer);
    } else if (type == "aclTensorList*" || type == "aclScalarList*") {
        write_members(out, descriptor_at<List>(argument.pointer, "a list argument").members, [&](Handle member) {
            if (member) type == "aclTensorList*" ? write_tensor(out, member, refused) : write_scalar(out, member);
        });
    } else if (type == "aclFloatArray*" || type == "aclBoolArray*") {
        write_members(out, descriptor_at<Reals>(argument.pointer, "an array argument"),
                      [&](double value) { write(out, value); });
    } else if (type == "aclIntArray*") {
        out << "\"value\":";
        write(out, descriptor_at<Dims>(argument.pointer, "an array argument"));
    } else if (type == "char*") {
        out << "\"value\":\"" << static_cast<const char*>(argument.pointer) << '"';
    } else if (type == "float" || type == "double") {
        write(out, argument.real);
    } else {
        out << "\"value\":" << argument.integer;
    }
}

}  // namespace

int record(const char* api, std::initializer_list<Argument> arguments, uint64_t refused) {
    static const Symbol symbol("stub");
    return run_call(symbol, [&](Call&) {
        std::ostringstream line;
        line << "{\"api\":\"" << api << "\",\"arguments\":[";
        for (const Argument& argument : arguments) {
            line << (&argument == arguments.begin() ? "" : ",") << "{\"type\":\"" << argument.type << "\",";
            write(line, argument, refused);
            line << '}';
        }
        line << "]}\n";
        std::ofstream(root() + "/reports/arguments.jsonl", std::ios::app) << line.str();
    });
}

void* plan(std::initializer_list<Argument> arguments) {
    auto* used = new std::vector<Handle>;
    for (const Argument& argument : arguments)
        if (is_descriptor(argument)) used->push_back(argument.pointer);
    return used;
}

int launch(void* executor) {
    static const Symbol symbol("stub_launch");
    std::unique_ptr<std::vector<Handle>> used(static_cast<std::vector<Handle>*>(executor));
    return run_call(symbol, [&](Call&) {
        for (Handle descriptor : *used) descriptors().at(descriptor, "a descriptor of the executor to launch");
    });
}

void edit(const void* handle, int64_t first_size) {
    if (auto* list = std::get_if<List>(descriptors().find(handle))) return edit(list->members.front(), first_size);
    Tensor& tensor = descriptor_at<Tensor>(handle, "the tensor to edit");
    tensor.edited = true;
    tensor.layout.shape.front() = first_size;
}

void* modelled(const char* symbol) {
    return dlsym(dlopen((root() + "/lib64/libopapi.so").c_str(), RTLD_LAZY), symbol);
}

}  // namespace recorder
