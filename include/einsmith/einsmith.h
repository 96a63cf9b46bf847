#pragma once

#include <einsmith/dims.h>
#include <einsmith/dtype.h>
#include <einsmith/einsum.h>
#include <einsmith/error.h>
#include <einsmith/info.h>
#include <einsmith/options.h>
#include <einsmith/path.h>
#include <einsmith/plan.h>
#include <einsmith/progress.h>
#include <einsmith/sublists.h>
#include <einsmith/tensor.h>
#include <einsmith/threads.h>
#include <einsmith/tree.h>
