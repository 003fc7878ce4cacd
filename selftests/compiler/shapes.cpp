// SPDX-License-Identifier: MIT
/* FIXED_TIME on C++ functions of every shape, and on exceptions. */
#include "padded.h"

static int destroyed;

namespace vault
{
struct Key {
	int value;

	FIXED_TIME explicit Key(int value) : value(value)
	{
	}

	FIXED_TIME virtual int open(int guess) const;
};

int Key::open(int guess) const
{
	struct Guard {
		~Guard()
		{
			destroyed++;
		}
	} guard;

	if (guess != value)
		throw int(guess);
	return 1;
}

template <typename Number> struct Box {
	template <int factor> FIXED_TIME static Number scale(Number x)
	{
		return x * factor;
	}
};

struct Wiped {
	FIXED_TIME ~Wiped()
	{
		destroyed++;
	}
};
} // namespace vault

static int caught(const vault::Key &key, int guess)
{
	try {
		return key.open(guess);
	} catch (int thrown) {
		return -thrown;
	}
}

int main()
{
	EXPECT("vault::Key::Key", vault::Key(3).value == 3);

	vault::Key key(4);

	EXPECT("vault::Key::open", caught(key, 9) == -9 && destroyed == 1);
	/* If the exception had left the interval open, this call would only nest. */
	EXPECT("vault::Key::open", caught(key, 4) == 1 && destroyed == 2);
	EXPECT("vault::Box::scale", vault::Box<long>::scale<3>(5) == 15);
	EXPECT("vault::Wiped::~Wiped", (vault::Wiped(), true));
	return 0;
}
