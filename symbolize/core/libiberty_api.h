/* Includes libiberty's demangler header, whose path varies between distributions. */
#ifndef CSAMP_SYMBOLIZE_CORE_LIBIBERTY_API_H
#define CSAMP_SYMBOLIZE_CORE_LIBIBERTY_API_H

#define HAVE_DECL_BASENAME 1 /* prevents a conflicting declaration in libiberty.h */
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#endif
