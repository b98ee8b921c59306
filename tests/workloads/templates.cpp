/* A GPU call from an inlined member of a class template, in a namespace. */
#include <cstddef>

extern "C" int cuMemFree_v2(unsigned long long address);

namespace model
{
template <typename Number> struct Layer {
	__attribute__((always_inline)) void release(size_t count) const
	{
		cuMemFree_v2(count * sizeof(Number));
	}
};

template <typename Module> __attribute__((noinline)) void forward(const Module &module)
{
	module.release(4);
	__asm__ volatile("" : : "r"(&module));
}
} // namespace model

int main()
{
	model::forward(model::Layer<float>());
	return 0;
}
