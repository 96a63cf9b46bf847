#pragma once

#include <cstdint>
#include <string>

namespace mlc {

/// Some of these are never returned, and are here for the programs that name them.
enum class ErrorType : int64_t {
  Undefined = -1,
  None = 0,

  ParseExpectedLeftBracket = 1,
  ParseExpectedRightBracket = 2,
  ParseExpectedArrow = 3,
  ParseExpectedComma = 4,
  ParseExpectedDimensionList = 5,
  ParseNotAllowedToParseAgain = 6,
  ParseUndefinedNode = 7,

  EinsumInvalidRoot = 8,
  EinsumNotEnoughInputTensors = 9,
  EinsumTooManyInputTensors = 10,
  EinsumNullPtrAsInputTensor = 11,

  ExecuteWrongDType = 101,
  ExecuteWrongDimension = 102,
  ExecuteWrongPrimitive = 103,
  ExecuteFirstTouchPrimitive = 104,
  ExecuteWrongFirstTouchPrimitive = 104,
  ExecuteWrongMainPrimitive = 105,
  ExecuteWrongLastTouchPrimitive = 106,
  ExecuteTypeNotSupported = 107,
  ExecuteInvalidPrimitiveConfiguration = 108,
  ExecuteInvalidFirstTouchConfiguration = 109,
  ExecuteInvalidMainConfiguration = 110,
  ExecuteInvalidLastTouchConfiguration = 111,
  ExecuteInvalidExecutionOrder = 112,
  ExecuteInvalidStrides = 113,
  ExecuteKDimensionMustNotBeShared = 114,
  ExecuteSharedRequiredForParallelExecution = 115,

  TensorExpected2DTensor = 201,
  ExpectedSingleContraction = 202,
};

/// Success is `{ErrorType::None, "Success"}`. A call that is refused has written nothing.
struct Error {
  ErrorType type;
  std::string message;
};

}  // namespace mlc
