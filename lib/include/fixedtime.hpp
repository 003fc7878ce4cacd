// SPDX-License-Identifier: MIT
// libfixedtime for C++17: intervals, an RAII guard, and protected calls.
#ifndef FIXEDTIME_HPP
#define FIXEDTIME_HPP

#include <chrono>
#include <functional>
#include <optional>
#include <system_error>
#include <type_traits>
#include <utility>

#include "fixedtime.h"

namespace fixedtime
{

// code() is the errno value, and what() gives the cause and the mend.
class error : public std::system_error
{
      public:
	static void check(int result)
	{
		if (result)
			throw error(-result);
	}

      private:
	explicit error(int number)
	    : std::system_error(number, std::generic_category(), fixed_time_error())
	{
	}
};

// A handle, which threads may share and copy. The constructors throw fixedtime::error.
class interval
{
      public:
	// Finds a section of the policy file, or an interval created earlier.
	explicit interval(const char *name)
	{
		error::check(fixed_time_lookup(name, &handle));
	}

	// Creates one with no file. The size and the budget of @options are filled in.
	interval(const char *name, std::chrono::nanoseconds budget, fixed_time_options options = {})
	{
		options.size = sizeof(options);
		options.budget_ns = static_cast<uint64_t>(budget.count());
		error::check(fixed_time_create(name, &options, &handle));
	}

	// Returns work(), or lets its exception out, at the deadline. The library
	// makes the call, so the compiler cannot move the work out of the interval.
	template <typename Work> auto call(Work &&work, uint64_t length = 0) const
	{
		using result = std::decay_t<std::invoke_result_t<Work &>>;

		if constexpr (std::is_void_v<result>) {
			auto run = [&] { std::invoke(work); };
			auto thunk = [](void *closure) {
				(*static_cast<decltype(run) *>(closure))();
			};

			error::check(fixed_time_call_length(handle, length, thunk, &run));
		} else {
			std::optional<result> value;

			call([&] { value.emplace(std::invoke(work)); }, length);
			return result(std::move(*value));
		}
	}

	fixed_time_stats stats() const
	{
		fixed_time_stats counters = {};

		counters.size = sizeof(counters);
		error::check(fixed_time_get_stats(handle, &counters));
		return counters;
	}

	fixed_time_interval *get() const noexcept
	{
		return handle;
	}

      private:
	fixed_time_interval *handle = nullptr;
};

// Keeps an interval open for as long as it lives. See FIXED_TIME_KEEP for local values.
class guard
{
      public:
	// Throws fixedtime::error, so that the work does not run.
	[[nodiscard]] explicit guard(const interval &which, uint64_t length = 0)
	    : handle(which.get())
	{
		error::check(fixed_time_begin_length(handle, length));
	}

	// A destructor cannot report a failure, so it prints the cause and aborts.
	~guard()
	{
		fixed_time_close_(&handle);
	}

	guard(const guard &) = delete;
	guard &operator=(const guard &) = delete;
	// An interval belongs to one thread and one block.
	static void *operator new(std::size_t) = delete;

      private:
	fixed_time_interval *handle;
};

} // namespace fixedtime

#endif
