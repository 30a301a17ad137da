/* Headers that clash with those of other units. winternl.h's PEB is mostly reserved bytes, so this unit is last. */
#include <windows.h>
#include <imagehlp.h>
#include <winhttp.h>
#include <winternl.h>
