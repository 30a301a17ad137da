/* What drivers import, and the native API. */
#include <ntifs.h>
#include <ntimage.h>
#include <ntstrsafe.h>
#include <wdmsec.h>

#include "peb.h"
#include "native.h"
