// SPDX-License-Identifier: MIT
/* The removal of secret branches. */
#ifndef FT_LINEARISE_HPP
#define FT_LINEARISE_HPP

#include "secrets.hpp"

namespace fixedtime
{
/* For each predicated store, whether the source would have made it. */
using StoreConditions = DenseMap<const StoreInst *, Value *>;

/*
 * Leaves @flow out of date, and phis as stack slots. The caller must make each
 * store obey its condition, and then call restore_dominance().
 */
StoreConditions linearise(const Flow &flow, const Secrets &secrets);
void restore_dominance(Function &function);
} // namespace fixedtime

#endif
