/* Hints for the compiler and the verifier. */
#pragma once

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/*
 * The smaller of the two, for a size or an index. In C, clang may test a copy of the value, and
 * verifiers up to Linux 6.12 then do not know the bound of the one that is used.
 */
#define AT_MOST(value, limit)                                                                      \
	({                                                                                         \
		__u64 bounded = (value);                                                           \
		asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(bounded) : "i"(limit));         \
		bounded;                                                                           \
	})
