// The operator table. To add an operator: a row in operators.cpp, its entry points in api_operators.cpp,
// and its signature in catalogue.py.
#pragma once

#include "plan.h"

namespace standin {

struct Operator {
    const char* name;
    unsigned documented_on;  // a set of Family
    DtypeSet inputs, outputs;
    void (*check)(const Settings&, const Arguments&);  // beyond types and rank; throws Failure
    void (*build)(const Settings&, const Arguments&, Chain&);
};

const Operator& find_operator(const std::string& name);

// Validates the arguments and plans the launch. Throws Failure with the status that CANN returns.
Plan make_plan(const Settings& card, const Operator& op, const Arguments& arguments);

}  // namespace standin
