/* The layout checkers print each condition that does not hold. */
#ifndef CSAMP_TESTS_TARGETS_LUA_CHECK_H
#define CSAMP_TESTS_TARGETS_LUA_CHECK_H

#include <stddef.h>
#include <stdio.h>

#define CHECK(...) ((__VA_ARGS__) ? (void)0 : (void)printf("line %d: %s\n", __LINE__, #__VA_ARGS__))

#endif
