#include "recorder.h"

#include <dlfcn.h>

#include <cstdlib>
#include <fstream>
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

void write(std::ostream& out, const Argument& argument, uint64_t refused) {
    std::string type = argument.type;
    if (type.back() == '*' && !argument.pointer) {
        out << "\"value\":null";
    } else if (type == "aclTensor*") {
        const auto& [layout, base] = descriptor_at<Tensor>(argument.pointer, "a tensor argument");
        if (among(layout.dtype, refused))
            throw Failure{kInvalidParam, "Not implemented for " + name_of(layout.dtype) + "."};
        out << "\"dtype\":" << layout.dtype << ",\"address\":" << base + layout.offset_bytes() << ",\"shape\":";
        write(out, layout.shape);
        out << ",\"strides\":";
        write(out, layout.strides);
    } else if (type == "aclScalar*") {
        const Scalar& scalar = descriptor_at<Scalar>(argument.pointer, "a scalar argument");
        out << "\"dtype\":" << scalar.dtype << ',';
        write(out, value_of<double>(scalar));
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

void* modelled(const char* symbol) {
    return dlsym(dlopen((root() + "/lib64/libopapi.so").c_str(), RTLD_LAZY), symbol);
}

}  // namespace recorder
