// SPDX-License-Identifier: MIT
/*
 * Each pass loads the whole table, a vector at a time, and ORs together what it
 * keeps of each. So the last vector may overlap the one before it. AVX-512 is
 * not used, since the audit cannot follow it.
 */
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "compat.hpp"
#include "scan.hpp"
#include "select.hpp"
#include "vector.hpp"

namespace fixedtime
{
static constexpr uint64_t XMM = 16, YMM = 32, WORD = 4;

/* The vectors that share a mask, and a turn of a loop. */
static constexpr uint64_t ROW = 4;

/* A pass that would take more instructions is a loop. */
static constexpr uint64_t LONGEST_UNROLLED = 160;

/* Fewer words are found sooner by a masking pass for each. */
static constexpr size_t FEWEST_PERMUTED = 3;

static bool target_has(const Function &function, StringRef feature)
{
	SmallVector<StringRef, 32> features;

	function.getFnAttribute("target-features").getValueAsString().split(features, ',');
	return is_contained(features, feature);
}

static uint64_t vector_size(const Function &function, uint64_t table_size)
{
	return table_size >= YMM && target_has(function, "+avx2") ? YMM : XMM;
}

uint64_t entry_width(const Function &function, uint64_t table_size, uint64_t integer_size)
{
	uint64_t width = integer_size <= WORD ? WORD : 2 * WORD;

	if (table_size < XMM || integer_size > width || !target_has(function, "+sse2"))
		return 0;
	if (integer_size == 1 && table_size <= 256 && target_has(function, "+ssse3"))
		return 1;
	return table_size % width ? 0 : width;
}

unsigned lanes_for(const Function &function, const Entries &table)
{
	if (table.width == 1)
		return XMM;
	return table.width == WORD && vector_size(function, table.size) == YMM ? YMM / WORD : 1;
}

namespace
{
class TablePass
{
      public:
	TablePass(IRBuilder<> &builder, const Entries &table)
	    : builder(builder), table(table),
	      step(vector_size(*builder.GetInsertBlock()->getParent(), table.size)),
	      lane_size(std::min(table.width, WORD)), lanes(step / lane_size),
	      type(FixedVectorType::get(builder.getIntNTy(8 * lane_size), lanes)),
	      zero(Constant::getNullValue(type))
	{
	}

	Value *shuffle_bytes(ArrayRef<Value *> indexes);
	Value *permute_words(ArrayRef<Value *> indexes);
	Value *mask_one(Value *index);

      private:
	Value *load(Value *offset);
	Value *constant(function_ref<uint64_t(uint64_t lane)> value);
	Value *pack(ArrayRef<Value *> indexes, unsigned count);
	Value *mask_of(Value *condition);
	Value *fold(Value *vector, uint64_t size);
	Value *keep_row(Value *wanted);
	Value *over_rows(uint64_t cost, Value *found,
			 function_ref<Value *(Value *row, Value *found)> body);
	Value *over_rest(uint64_t from, Value *found, function_ref<Value *(uint64_t at)> kept);

	uint64_t rows() const
	{
		return table.size / (ROW * step);
	}

	IRBuilder<> &builder;
	const Entries &table;
	const uint64_t step, lane_size, lanes;
	FixedVectorType *const type;
	Constant *const zero;
};

/* Frozen, since parts of the table may never have been written. */
Value *TablePass::load(Value *offset)
{
	Value *address = builder.CreateGEP(builder.getInt8Ty(), table.start, offset);

	return builder.CreateFreeze(
		builder.CreateAlignedLoad(type, pointer_to(builder, type, address), Align(1)));
}

Value *TablePass::constant(function_ref<uint64_t(uint64_t)> value)
{
	SmallVector<Constant *, YMM> values;

	for (uint64_t lane = 0; lane < lanes; lane++)
		values.push_back(ConstantInt::get(type->getElementType(), value(lane)));
	return ConstantVector::get(values);
}

Value *TablePass::pack(ArrayRef<Value *> indexes, unsigned count)
{
	Value *vector = Constant::getNullValue(FixedVectorType::get(type->getElementType(), count));

	for (size_t lane = 0; lane < indexes.size(); lane++)
		vector = builder.CreateInsertElement(vector, indexes[lane], lane);
	return conceal(builder, vector);
}

Value *TablePass::mask_of(Value *condition)
{
	return conceal(builder, builder.CreateSExt(condition, type));
}

/* 16 bytes, of which the first @size are the OR of all of @vector's parts of that size. */
Value *TablePass::fold(Value *vector, uint64_t size)
{
	uint64_t kept = XMM / lane_size;
	auto from = [&](uint64_t first) {
		SmallVector<int, XMM> order;

		for (uint64_t lane = 0; lane < kept; lane++)
			order.push_back(int(first < kept ? lane ^ first : lane + first));
		return builder.CreateShuffleVector(vector, order);
	};

	for (uint64_t half = lanes / 2; half * lane_size >= size; half /= 2)
		vector = builder.CreateOr(from(0), from(half));
	/* Else the last OR moves to the general registers, which is slower. */
	return conceal(builder, vector);
}

/* Gives @body the offset of each whole row. @cost: its instructions for each vector. */
Value *TablePass::over_rows(uint64_t cost, Value *found,
			    function_ref<Value *(Value *, Value *)> body)
{
	if (rows() * ROW * cost > LONGEST_UNROLLED)
		return repeat(builder, builder.getInt64(rows() * ROW * step), ROW * step, found,
			      body);
	for (uint64_t row = 0; row < rows(); row++)
		found = body(builder.getInt64(row * ROW * step), found);
	return found;
}

Value *TablePass::over_rest(uint64_t from, Value *found, function_ref<Value *(uint64_t)> kept)
{
	for (uint64_t at = from; at < table.size; at += step)
		found = builder.CreateOr(kept(std::min(at, table.size - step)), found);
	return found;
}

/*
 * PSHUFB picks among 16 bytes, or gives zero if the index has its top bit set. The
 * saturating sum sets that for all but 0 to 15. Each half of a YMM register is
 * shuffled by itself, so both get all the indexes.
 */
Value *TablePass::shuffle_bytes(ArrayRef<Value *> indexes)
{
	auto shuffle = step == YMM ? Intrinsic::x86_avx2_pshuf_b : Intrinsic::x86_ssse3_pshuf_b_128;
	Value *wanted = pack(indexes, XMM);

	if (step == YMM)
		wanted = concatenateVectors(builder, { wanted, wanted });

	Value *found = over_rest(0, zero, [&](uint64_t at) {
		Value *first = constant([&](uint64_t lane) { return at + lane / XMM * XMM; });
		Value *control = builder.CreateBinaryIntrinsic(Intrinsic::uadd_sat,
							       builder.CreateSub(wanted, first),
							       ConstantInt::get(type, 0x80 - XMM));

		return builder.CreateIntrinsic(shuffle, {},
					       { load(builder.getInt64(at)), control });
	});

	return fold(found, XMM);
}

/* VPERMD picks among eight words by the low bits of an index. The others say if these are they. */
Value *TablePass::permute_words(ArrayRef<Value *> indexes)
{
	Value *wanted = pack(indexes, lanes);
	auto kept = [&](Value *at) {
		Value *first = builder.CreateTrunc(builder.CreateLShr(at, Log2_64(WORD)),
						   builder.getInt32Ty());
		Value *index = builder.CreateSub(wanted, builder.CreateVectorSplat(lanes, first));
		Value *hit = builder.CreateIsNull(builder.CreateAnd(index, ~(lanes - 1)));

		return builder.CreateAnd(
			builder.CreateIntrinsic(Intrinsic::x86_avx2_permd, {}, { load(at), index }),
			mask_of(hit));
	};
	Value *found = over_rows(7, zero, [&](Value *row, Value *so_far) {
		for (uint64_t i = 0; i < ROW; i++)
			so_far = builder.CreateOr(
				kept(builder.CreateAdd(row, builder.getInt64(i * step))), so_far);
		return so_far;
	});

	return over_rest(rows() * ROW * step, found,
			 [&](uint64_t at) { return kept(builder.getInt64(at)); });
}

/* The ROW vectors of the row whose number is in each lane of @wanted, as an array. */
Value *TablePass::keep_row(Value *wanted)
{
	auto *floats = FixedVectorType::get(builder.getFloatTy(), lanes);
	/* A last member counts the rows. It is -1 at the wanted one, and negative until then. */
	Value *state =
		builder.CreateInsertValue(Constant::getNullValue(ArrayType::get(type, ROW + 1)),
					  builder.CreateNot(wanted), ROW);

	return over_rows(step == YMM ? 1 : 4, state, [&](Value *row, Value *next) {
		Value *count = builder.CreateExtractValue(next, ROW);
		Value *mask = step == YMM ? count
					  : mask_of(builder.CreateICmpEQ(
						    count, Constant::getAllOnesValue(type)));

		for (unsigned i = 0; i < ROW; i++) {
			Value *data = load(builder.CreateAdd(row, builder.getInt64(i * step)));
			Value *kept = builder.CreateExtractValue(next, i);

			/* VBLENDVPS goes by the sign, so the wanted row is the last that it takes. */
			if (step == YMM)
				kept = builder.CreateIntrinsic(
					Intrinsic::x86_avx_blendv_ps_256, {},
					{ builder.CreateBitCast(kept, floats),
					  builder.CreateBitCast(data, floats),
					  builder.CreateBitCast(mask, floats) });
			else
				kept = builder.CreateOr(builder.CreateAnd(data, mask), kept);
			next = builder.CreateInsertValue(next, builder.CreateBitCast(kept, type),
							 i);
		}
		return builder.CreateInsertValue(
			next, builder.CreateAdd(count, ConstantInt::get(type, 1)), ROW);
	});
}

/* Keeps the wanted row, and then the wanted entry of that or of what follows the rows. */
Value *TablePass::mask_one(Value *index)
{
	uint64_t row_entries = ROW * step / table.width;
	uint64_t in_rows = rows() > 1 ? rows() * ROW * step : 0;
	Value *wanted = conceal(builder, builder.CreateVectorSplat(lanes, index));
	auto keep = [&](Value *data, Value *entry, uint64_t at) {
		Value *here =
			constant([&](uint64_t lane) { return (at + lane * WORD) / table.width; });

		return builder.CreateAnd(data, mask_of(builder.CreateICmpEQ(entry, here)));
	};
	Value *found = over_rest(in_rows, zero, [&](uint64_t at) {
		return keep(load(builder.getInt64(at)), wanted, at);
	});

	if (in_rows) {
		Value *row = keep_row(builder.CreateLShr(wanted, Log2_64(row_entries)));
		Value *column = builder.CreateAnd(wanted, row_entries - 1);
		Value *last = ConstantInt::get(type, in_rows / table.width - 1);

		/* An entry past the rows is in no column. */
		if (in_rows < table.size)
			column = builder.CreateOr(column,
						  mask_of(builder.CreateICmpSGT(wanted, last)));
		for (unsigned i = 0; i < ROW; i++)
			found = builder.CreateOr(
				keep(builder.CreateExtractValue(row, i), column, i * step), found);
	}
	found = builder.CreateBitCast(
		fold(found, table.width),
		FixedVectorType::get(builder.getIntNTy(8 * table.width), XMM / table.width));
	return builder.CreateExtractElement(found, uint64_t(0));
}
} // namespace

SmallVector<Value *, 16> read_entries(IRBuilder<> &builder, const Entries &table,
				      ArrayRef<Value *> indexes)
{
	SmallVector<Value *, 16> entries;
	TablePass pass(builder, table);
	Value *found = table.width == 1			   ? pass.shuffle_bytes(indexes)
		       : indexes.size() >= FEWEST_PERMUTED ? pass.permute_words(indexes)
							   : nullptr;

	for (size_t lane = 0; lane < indexes.size(); lane++)
		entries.push_back(found ? builder.CreateExtractElement(found, lane)
					: pass.mask_one(indexes[lane]));
	return entries;
}
} // namespace fixedtime
