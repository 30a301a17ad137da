/* The parts of ntdll, kernel32 and the kernel that programs call and that no public header declares.
   A test holds each to the number of bytes that its export pops on x86. */
#define NT NTSTATUS NTAPI

typedef struct _THREAD_BASIC_INFORMATION {
    NTSTATUS ExitStatus;
    PTEB TebBaseAddress;
    CLIENT_ID ClientId;
    ULONG_PTR AffinityMask;
    LONG Priority, BasePriority;
} THREAD_BASIC_INFORMATION, *PTHREAD_BASIC_INFORMATION;

typedef enum _MEMORY_INFORMATION_CLASS {
    MemoryBasicInformation, MemoryWorkingSetInformation, MemoryMappedFilenameInformation, MemoryRegionInformation,
    MemoryWorkingSetExInformation, MemorySharedCommitInformation, MemoryImageInformation
} MEMORY_INFORMATION_CLASS;

typedef enum _SYSTEM_INFORMATION_CLASS {
    SystemBasicInformation, SystemProcessorInformation, SystemPerformanceInformation, SystemTimeOfDayInformation,
    SystemPathInformation, SystemProcessInformation, SystemCallCountInformation, SystemDeviceInformation,
    SystemProcessorPerformanceInformation, SystemFlagsInformation, SystemCallTimeInformation,
    SystemModuleInformation, SystemLocksInformation, SystemHandleInformation = 16, SystemObjectInformation,
    SystemPageFileInformation, SystemFileCacheInformation = 21, SystemPoolTagInformation, SystemInterruptInformation,
    SystemExceptionInformation = 33, SystemKernelDebuggerInformation = 35, SystemRegistryQuotaInformation = 37,
    SystemLookasideInformation = 45, SystemExtendedProcessInformation = 57, SystemExtendedHandleInformation = 64,
    SystemBigPoolInformation = 66, SystemFirmwareTableInformation = 76, SystemModuleInformationEx,
    SystemProcessIdInformation = 88, SystemBootEnvironmentInformation = 90, SystemCodeIntegrityInformation = 103,
    SystemPolicyInformation = 134, SystemKernelDebuggerInformationEx = 149
} SYSTEM_INFORMATION_CLASS;

typedef NTSTATUS (NTAPI *PUSER_THREAD_START_ROUTINE)(PVOID Parameter);
typedef void (NTAPI *PPS_APC_ROUTINE)(PVOID Argument1, PVOID Argument2, PVOID Argument3);

/* Processes and threads */
NT NtCreateProcess(PHANDLE ProcessHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes,
    HANDLE ParentProcess, BOOLEAN InheritObjectTable, HANDLE SectionHandle, HANDLE DebugPort, HANDLE TokenHandle);
NT NtCreateProcessEx(PHANDLE ProcessHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes,
    HANDLE ParentProcess, ULONG Flags, HANDLE SectionHandle, HANDLE DebugPort, HANDLE TokenHandle, ULONG Reserved);
NT NtCreateUserProcess(PHANDLE ProcessHandle, PHANDLE ThreadHandle, ACCESS_MASK ProcessDesiredAccess,
    ACCESS_MASK ThreadDesiredAccess, POBJECT_ATTRIBUTES ProcessObjectAttributes,
    POBJECT_ATTRIBUTES ThreadObjectAttributes, ULONG ProcessFlags, ULONG ThreadFlags,
    PRTL_USER_PROCESS_PARAMETERS ProcessParameters, PVOID CreateInfo, PVOID AttributeList);
NT NtCreateThread(PHANDLE ThreadHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes,
    HANDLE ProcessHandle, PCLIENT_ID ClientId, PCONTEXT ThreadContext, PVOID InitialTeb, BOOLEAN CreateSuspended);
NT NtCreateThreadEx(PHANDLE ThreadHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes,
    HANDLE ProcessHandle, PUSER_THREAD_START_ROUTINE StartRoutine, PVOID Argument, ULONG CreateFlags, SIZE_T ZeroBits,
    SIZE_T StackSize, SIZE_T MaximumStackSize, PVOID AttributeList);
NT NtGetNextProcess(HANDLE ProcessHandle, ACCESS_MASK DesiredAccess, ULONG HandleAttributes, ULONG Flags,
    PHANDLE NewProcessHandle);
NT NtGetNextThread(HANDLE ProcessHandle, HANDLE ThreadHandle, ACCESS_MASK DesiredAccess, ULONG HandleAttributes,
    ULONG Flags, PHANDLE NewThreadHandle);
NT NtSuspendProcess(HANDLE ProcessHandle);
NT NtResumeProcess(HANDLE ProcessHandle);
NT NtSuspendThread(HANDLE ThreadHandle, PULONG PreviousSuspendCount);
NT NtResumeThread(HANDLE ThreadHandle, PULONG PreviousSuspendCount);
NT NtAlertResumeThread(HANDLE ThreadHandle, PULONG PreviousSuspendCount);
NT NtTerminateThread(HANDLE ThreadHandle, NTSTATUS ExitStatus);
NT NtGetContextThread(HANDLE ThreadHandle, PCONTEXT ThreadContext);
NT NtSetContextThread(HANDLE ThreadHandle, PCONTEXT ThreadContext);
NT NtQueueApcThread(HANDLE ThreadHandle, PPS_APC_ROUTINE ApcRoutine, PVOID Argument1, PVOID Argument2,
    PVOID Argument3);
NT NtQueueApcThreadEx(HANDLE ThreadHandle, HANDLE ReserveHandle, PPS_APC_ROUTINE ApcRoutine, PVOID Argument1,
    PVOID Argument2, PVOID Argument3);
NT NtImpersonateThread(HANDLE ServerThreadHandle, HANDLE ClientThreadHandle,
    PSECURITY_QUALITY_OF_SERVICE SecurityQos);
NT NtTestAlert(void);
NT NtDelayExecution(BOOLEAN Alertable, PLARGE_INTEGER DelayInterval);
NT NtContinue(PCONTEXT ContextRecord, BOOLEAN TestAlert);
NT NtRaiseException(PEXCEPTION_RECORD ExceptionRecord, PCONTEXT ContextRecord, BOOLEAN FirstChance);
NT NtRaiseHardError(NTSTATUS ErrorStatus, ULONG NumberOfParameters, ULONG UnicodeStringParameterMask,
    PULONG_PTR Parameters, ULONG ValidResponseOptions, PULONG Response);
NT NtCreateJobObject(PHANDLE JobHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes);
NT NtAssignProcessToJobObject(HANDLE JobHandle, HANDLE ProcessHandle);
NT NtIsProcessInJob(HANDLE ProcessHandle, HANDLE JobHandle);
NT NtTerminateJobObject(HANDLE JobHandle, NTSTATUS ExitStatus);

/* Memory */
NT NtProtectVirtualMemory(HANDLE ProcessHandle, PVOID *BaseAddress, PSIZE_T RegionSize, ULONG NewProtect,
    PULONG OldProtect);
NT NtReadVirtualMemory(HANDLE ProcessHandle, PVOID BaseAddress, PVOID Buffer, SIZE_T Size, PSIZE_T BytesRead);
NT NtWriteVirtualMemory(HANDLE ProcessHandle, PVOID BaseAddress, const void *Buffer, SIZE_T Size,
    PSIZE_T BytesWritten);
NT NtQueryVirtualMemory(HANDLE ProcessHandle, PVOID BaseAddress, MEMORY_INFORMATION_CLASS MemoryInformationClass,
    PVOID MemoryInformation, SIZE_T MemoryInformationLength, PSIZE_T ReturnLength);
NT NtLockVirtualMemory(HANDLE ProcessHandle, PVOID *BaseAddress, PSIZE_T RegionSize, ULONG MapType);
NT NtUnlockVirtualMemory(HANDLE ProcessHandle, PVOID *BaseAddress, PSIZE_T RegionSize, ULONG MapType);
NT NtQuerySection(HANDLE SectionHandle, ULONG SectionInformationClass, PVOID SectionInformation, SIZE_T Length,
    PSIZE_T ReturnLength);
NT NtExtendSection(HANDLE SectionHandle, PLARGE_INTEGER NewSectionSize);
NT NtUnmapViewOfSectionEx(HANDLE ProcessHandle, PVOID BaseAddress, ULONG Flags);
NT NtAreMappedFilesTheSame(PVOID FirstBase, PVOID SecondBase);
NT NtWow64ReadVirtualMemory64(HANDLE ProcessHandle, ULONG64 BaseAddress, PVOID Buffer, ULONG64 Size,
    PULONG64 BytesRead);
NT NtWow64WriteVirtualMemory64(HANDLE ProcessHandle, ULONG64 BaseAddress, const void *Buffer, ULONG64 Size,
    PULONG64 BytesWritten);
NT NtWow64QueryInformationProcess64(HANDLE ProcessHandle, PROCESSINFOCLASS ProcessInformationClass,
    PVOID ProcessInformation, ULONG ProcessInformationLength, PULONG ReturnLength);

/* Objects, files and waiting */
NT NtCreateMutant(PHANDLE MutantHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes,
    BOOLEAN InitialOwner);
NT NtOpenMutant(PHANDLE MutantHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes);
NT NtReleaseMutant(HANDLE MutantHandle, PLONG PreviousCount);
NT NtCreateSemaphore(PHANDLE SemaphoreHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes,
    LONG InitialCount, LONG MaximumCount);
NT NtOpenSemaphore(PHANDLE SemaphoreHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes);
NT NtReleaseSemaphore(HANDLE SemaphoreHandle, LONG ReleaseCount, PLONG PreviousCount);
NT NtCreateKeyedEvent(PHANDLE KeyedEventHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes,
    ULONG Flags);
NT NtWaitForKeyedEvent(HANDLE KeyedEventHandle, PVOID Key, BOOLEAN Alertable, PLARGE_INTEGER Timeout);
NT NtReleaseKeyedEvent(HANDLE KeyedEventHandle, PVOID Key, BOOLEAN Alertable, PLARGE_INTEGER Timeout);
NT NtSignalAndWaitForSingleObject(HANDLE SignalHandle, HANDLE WaitHandle, BOOLEAN Alertable, PLARGE_INTEGER Timeout);
NT NtCreateIoCompletion(PHANDLE IoCompletionHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes,
    ULONG Count);
NT NtSetIoCompletion(HANDLE IoCompletionHandle, PVOID KeyContext, PVOID ApcContext, NTSTATUS IoStatus,
    ULONG_PTR IoStatusInformation);
NT NtRemoveIoCompletion(HANDLE IoCompletionHandle, PVOID *KeyContext, PVOID *ApcContext,
    PIO_STATUS_BLOCK IoStatusBlock, PLARGE_INTEGER Timeout);
NT NtSetInformationObject(HANDLE Handle, OBJECT_INFORMATION_CLASS ObjectInformationClass, PVOID ObjectInformation,
    ULONG ObjectInformationLength);
NT NtMakePermanentObject(HANDLE Handle);
NT NtQueryAttributesFile(POBJECT_ATTRIBUTES ObjectAttributes, PFILE_BASIC_INFORMATION FileInformation);
NT NtCreateNamedPipeFile(PHANDLE FileHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes,
    PIO_STATUS_BLOCK IoStatusBlock, ULONG ShareAccess, ULONG CreateDisposition, ULONG CreateOptions,
    ULONG NamedPipeType, ULONG ReadMode, ULONG CompletionMode, ULONG MaximumInstances, ULONG InboundQuota,
    ULONG OutboundQuota, PLARGE_INTEGER DefaultTimeout);
NT NtNotifyChangeDirectoryFile(HANDLE FileHandle, HANDLE Event, PIO_APC_ROUTINE ApcRoutine, PVOID ApcContext,
    PIO_STATUS_BLOCK IoStatusBlock, PVOID Buffer, ULONG Length, ULONG CompletionFilter, BOOLEAN WatchTree);
NT NtAddAtom(PCWSTR AtomName, ULONG Length, PUSHORT Atom);
NT NtRequestWaitReplyPort(HANDLE PortHandle, PPORT_MESSAGE Request, PPORT_MESSAGE Reply);
NT NtAlpcSendWaitReceivePort(HANDLE PortHandle, ULONG Flags, PPORT_MESSAGE SendMessage, PVOID SendAttributes,
    PPORT_MESSAGE ReceiveMessage, PSIZE_T BufferLength, PVOID ReceiveAttributes, PLARGE_INTEGER Timeout);

/* The system, and debuggers */
NT NtQuerySystemInformation(SYSTEM_INFORMATION_CLASS SystemInformationClass, PVOID SystemInformation,
    ULONG SystemInformationLength, PULONG ReturnLength);
NT NtQuerySystemInformationEx(SYSTEM_INFORMATION_CLASS SystemInformationClass, PVOID InputBuffer,
    ULONG InputBufferLength, PVOID SystemInformation, ULONG SystemInformationLength, PULONG ReturnLength);
NT NtSetSystemInformation(SYSTEM_INFORMATION_CLASS SystemInformationClass, PVOID SystemInformation,
    ULONG SystemInformationLength);
NT NtQueryPerformanceCounter(PLARGE_INTEGER PerformanceCounter, PLARGE_INTEGER PerformanceFrequency);
NT NtSetTimerResolution(ULONG DesiredTime, BOOLEAN SetResolution, PULONG ActualTime);
NT NtQueryDefaultUILanguage(PUSHORT LanguageId);
NT NtQueryInstallUILanguage(PUSHORT LanguageId);
NT NtQueryLicenseValue(PUNICODE_STRING ValueName, PULONG Type, PVOID Data, ULONG DataSize, PULONG ResultDataSize);
NT NtShutdownSystem(ULONG Action);
NT NtTraceEvent(HANDLE TraceHandle, ULONG Flags, ULONG FieldSize, PVOID Fields);
NT NtCreateDebugObject(PHANDLE DebugObjectHandle, ACCESS_MASK DesiredAccess, POBJECT_ATTRIBUTES ObjectAttributes,
    ULONG Flags);
NT NtDebugActiveProcess(HANDLE ProcessHandle, HANDLE DebugObjectHandle);
NT NtRemoveProcessDebug(HANDLE ProcessHandle, HANDLE DebugObjectHandle);
NT NtSetDebugFilterState(ULONG ComponentId, ULONG Level, BOOLEAN State);
NT NtSystemDebugControl(ULONG Command, PVOID InputBuffer, ULONG InputBufferLength, PVOID OutputBuffer,
    ULONG OutputBufferLength, PULONG ReturnLength);
void NTAPI DbgUiRemoteBreakin(PVOID Context);
HANDLE NTAPI CsrGetProcessId(void);

/* The loader */
NT LdrLoadDll(PCWSTR DllPath, PULONG DllCharacteristics, PUNICODE_STRING DllName, PVOID *DllHandle);
NT LdrUnloadDll(PVOID DllHandle);
NT LdrAddRefDll(ULONG Flags, PVOID DllHandle);
NT LdrGetDllHandle(PCWSTR DllPath, PULONG DllCharacteristics, PUNICODE_STRING DllName, PVOID *DllHandle);
NT LdrGetDllHandleEx(ULONG Flags, PCWSTR DllPath, PULONG DllCharacteristics, PUNICODE_STRING DllName,
    PVOID *DllHandle);
NT LdrGetDllFullName(PVOID DllHandle, PUNICODE_STRING FullDllName);
NT LdrGetProcedureAddress(PVOID DllHandle, PANSI_STRING ProcedureName, ULONG Ordinal, PVOID *ProcedureAddress);
NT LdrGetProcedureAddressEx(PVOID DllHandle, PANSI_STRING ProcedureName, ULONG Ordinal, PVOID *ProcedureAddress,
    ULONG Flags);
NT LdrGetProcedureAddressForCaller(PVOID DllHandle, PANSI_STRING ProcedureName, ULONG Ordinal,
    PVOID *ProcedureAddress, ULONG Flags, PVOID CallerAddress);
NT LdrFindEntryForAddress(PVOID Address, PLDR_DATA_TABLE_ENTRY *Entry);
NT LdrEnumerateLoadedModules(BOOLEAN Reserved,
    void (NTAPI *Callback)(PLDR_DATA_TABLE_ENTRY Entry, PVOID Context, PBOOLEAN Stop), PVOID Context);
NT LdrDisableThreadCalloutsForDll(PVOID DllHandle);
NT LdrLockLoaderLock(ULONG Flags, PULONG Disposition, PVOID *Cookie);
NT LdrUnlockLoaderLock(ULONG Flags, PVOID Cookie);
NT LdrRegisterDllNotification(ULONG Flags, void (NTAPI *Callback)(ULONG Reason, const void *Data, PVOID Context),
    PVOID Context, PVOID *Cookie);
NT LdrUnregisterDllNotification(PVOID Cookie);
NT LdrFindResource_U(PVOID DllHandle, PULONG_PTR Path, ULONG Levels, PIMAGE_RESOURCE_DATA_ENTRY *Entry);
NT LdrAccessResource(PVOID DllHandle, PIMAGE_RESOURCE_DATA_ENTRY Entry, PVOID *Data, PULONG Size);
PIMAGE_BASE_RELOCATION NTAPI LdrProcessRelocationBlock(ULONG_PTR Address, ULONG Count, PUSHORT Offsets,
    LONG_PTR Delta);
PIMAGE_NT_HEADERS NTAPI RtlImageNtHeader(PVOID Base);
NT RtlImageNtHeaderEx(ULONG Flags, PVOID Base, ULONG64 Size, PIMAGE_NT_HEADERS *Headers);
PVOID NTAPI RtlImageDirectoryEntryToData(PVOID Base, BOOLEAN MappedAsImage, USHORT DirectoryEntry, PULONG Size);
PIMAGE_SECTION_HEADER NTAPI RtlImageRvaToSection(PIMAGE_NT_HEADERS Headers, PVOID Base, ULONG Rva);
PVOID NTAPI RtlImageRvaToVa(PIMAGE_NT_HEADERS Headers, PVOID Base, ULONG Rva, PIMAGE_SECTION_HEADER *LastSection);

/* The run-time library. The headers have the first three only as macros. */
#undef RtlMoveMemory
#undef RtlZeroMemory
#undef RtlFillMemory
void NTAPI RtlMoveMemory(PVOID Destination, const void *Source, SIZE_T Length);
void NTAPI RtlZeroMemory(PVOID Destination, SIZE_T Length);
void NTAPI RtlFillMemory(PVOID Destination, SIZE_T Length, UCHAR Fill);
PVOID NTAPI RtlReAllocateHeap(HANDLE HeapHandle, ULONG Flags, PVOID BaseAddress, SIZE_T Size);
SIZE_T NTAPI RtlSizeHeap(HANDLE HeapHandle, ULONG Flags, PVOID BaseAddress);
PPEB NTAPI RtlGetCurrentPeb(void);
void NTAPI RtlAcquirePebLock(void);
void NTAPI RtlReleasePebLock(void);
ULONG NTAPI RtlGetNtGlobalFlags(void);
void NTAPI RtlGetNtVersionNumbers(PULONG MajorVersion, PULONG MinorVersion, PULONG BuildNumber);
ULONG NTAPI RtlGetLastWin32Error(void);
NT RtlGetLastNtStatus(void);
void NTAPI RtlSetLastWin32Error(ULONG Error);
void NTAPI RtlRestoreLastWin32Error(ULONG Error);
NT RtlInitializeCriticalSection(PRTL_CRITICAL_SECTION CriticalSection);
NT RtlInitializeCriticalSectionAndSpinCount(PRTL_CRITICAL_SECTION CriticalSection, ULONG SpinCount);
NT RtlEnterCriticalSection(PRTL_CRITICAL_SECTION CriticalSection);
ULONG NTAPI RtlTryEnterCriticalSection(PRTL_CRITICAL_SECTION CriticalSection);
NT RtlLeaveCriticalSection(PRTL_CRITICAL_SECTION CriticalSection);
NT RtlDeleteCriticalSection(PRTL_CRITICAL_SECTION CriticalSection);
NT RtlAdjustPrivilege(ULONG Privilege, BOOLEAN Enable, BOOLEAN Client, PBOOLEAN WasEnabled);
NT RtlImpersonateSelf(SECURITY_IMPERSONATION_LEVEL ImpersonationLevel);
NTSTATUS __cdecl RtlSetProcessIsCritical(BOOLEAN NewValue, PBOOLEAN OldValue, BOOLEAN CheckFlag);
NT RtlCreateUserThread(HANDLE ProcessHandle, PSECURITY_DESCRIPTOR SecurityDescriptor, BOOLEAN CreateSuspended,
    ULONG ZeroBits, SIZE_T MaximumStackSize, SIZE_T CommittedStackSize, PUSER_THREAD_START_ROUTINE StartAddress,
    PVOID Parameter, PHANDLE ThreadHandle, PCLIENT_ID ClientId);
NT RtlCreateProcessParametersEx(PRTL_USER_PROCESS_PARAMETERS *ProcessParameters, PUNICODE_STRING ImagePathName,
    PUNICODE_STRING DllPath, PUNICODE_STRING CurrentDirectory, PUNICODE_STRING CommandLine, PVOID Environment,
    PUNICODE_STRING WindowTitle, PUNICODE_STRING DesktopInfo, PUNICODE_STRING ShellInfo, PUNICODE_STRING RuntimeData,
    ULONG Flags);
NT RtlDestroyProcessParameters(PRTL_USER_PROCESS_PARAMETERS ProcessParameters);
_Noreturn void NTAPI RtlExitUserThread(NTSTATUS ExitStatus);
_Noreturn void NTAPI RtlExitUserProcess(NTSTATUS ExitStatus);
_Noreturn void NTAPI RtlRaiseStatus(NTSTATUS Status);
PVOID NTAPI RtlAddVectoredExceptionHandler(ULONG First, LONG (NTAPI *Handler)(PEXCEPTION_POINTERS ExceptionInfo));
ULONG NTAPI RtlRemoveVectoredExceptionHandler(PVOID Handle);
NT RtlQueueWorkItem(void (NTAPI *Function)(PVOID Context), PVOID Context, ULONG Flags);
NT RtlCreateTimerQueue(PHANDLE TimerQueueHandle);
NT RtlCreateTimer(HANDLE TimerQueueHandle, PHANDLE Handle, void (NTAPI *Function)(PVOID Context, BOOLEAN Fired),
    PVOID Context, ULONG DueTime, ULONG Period, ULONG Flags);
NT RtlDeleteTimerQueue(HANDLE TimerQueueHandle);
NT RtlRegisterWait(PHANDLE WaitHandle, HANDLE Handle, void (NTAPI *Function)(PVOID Context, BOOLEAN Fired),
    PVOID Context, ULONG Milliseconds, ULONG Flags);
NT TpAllocWork(PVOID *Work, void (NTAPI *Callback)(PVOID Instance, PVOID Context, PVOID Work), PVOID Context,
    PVOID CallbackEnvironment);
void NTAPI TpPostWork(PVOID Work);
void NTAPI TpReleaseWork(PVOID Work);
PVOID NTAPI RtlEncodePointer(PVOID Pointer);
PVOID NTAPI RtlDecodePointer(PVOID Pointer);
ULONG NTAPI RtlComputeCrc32(ULONG PartialCrc, const void *Buffer, ULONG Length);
BOOLEAN NTAPI RtlDoesFileExists_U(PCWSTR FileName);
ULONG NTAPI RtlGetCurrentDirectory_U(ULONG BufferLength, PWSTR Buffer);
NT RtlSetCurrentDirectory_U(PUNICODE_STRING PathName);
ULONG NTAPI RtlGetFullPathName_U(PCWSTR FileName, ULONG BufferLength, PWSTR Buffer, PWSTR *FilePart);
NT RtlQueryEnvironmentVariable_U(PVOID Environment, PUNICODE_STRING Name, PUNICODE_STRING Value);
NT RtlExpandEnvironmentStrings_U(PVOID Environment, PUNICODE_STRING Source, PUNICODE_STRING Destination,
    PULONG ReturnedLength);
NT RtlFormatCurrentUserKeyPath(PUNICODE_STRING CurrentUserKeyPath);
NT RtlOpenCurrentUser(ACCESS_MASK DesiredAccess, PHANDLE CurrentUserKey);
NT RtlWow64EnableFsRedirectionEx(PVOID Disable, PVOID *OldValue);
ULONG NTAPI EtwEventWrite(ULONGLONG RegHandle, const void *EventDescriptor, ULONG UserDataCount, PVOID UserData);

/* kernel32 and advapi32. The headers have the interlocked ones only as intrinsics, and the kernel's are fastcall. */
#define EXPORT(name) __asm__(DECORATION #name)
#ifdef __i386__
#define DECORATION "_"
#else
#define DECORATION ""
#endif
#ifdef IS_DRIVER
#define INTERLOCKED FASTCALL
#else
#define INTERLOCKED NTAPI
#endif
LONG INTERLOCKED increment(LONG *Addend) EXPORT(InterlockedIncrement);
LONG INTERLOCKED decrement(LONG *Addend) EXPORT(InterlockedDecrement);
LONG INTERLOCKED exchange(LONG *Target, LONG Value) EXPORT(InterlockedExchange);
LONG INTERLOCKED add(LONG *Addend, LONG Value) EXPORT(InterlockedExchangeAdd);
LONG INTERLOCKED compare(LONG *Destination, LONG Exchange, LONG Comperand) EXPORT(InterlockedCompareExchange);
int NTAPI lstrlen(PCSTR lpString);
int NTAPI lstrcmp(PCSTR lpString1, PCSTR lpString2);
int NTAPI lstrcmpi(PCSTR lpString1, PCSTR lpString2);
PSTR NTAPI lstrcpy(PSTR lpString1, PCSTR lpString2);
PSTR NTAPI lstrcat(PSTR lpString1, PCSTR lpString2);
PSTR NTAPI lstrcpyn(PSTR lpString1, PCSTR lpString2, int iMaxLength);
PSTR NTAPI GetEnvironmentStringsA(void);
NT SystemFunction032(PSTRING Data, const STRING *Key);
NT SystemFunction033(PSTRING Data, const STRING *Key);

/* The kernel */
NT MmCopyVirtualMemory(PEPROCESS FromProcess, const void *FromAddress, PEPROCESS ToProcess, PVOID ToAddress,
    SIZE_T Size, KPROCESSOR_MODE PreviousMode, PSIZE_T BytesCopied);
NT IoCreateDriver(PUNICODE_STRING DriverName, PDRIVER_INITIALIZE InitializationFunction);
NT PsSuspendProcess(PEPROCESS Process);
NT PsResumeProcess(PEPROCESS Process);
PPEB NTAPI PsGetProcessPeb(PEPROCESS Process);
PVOID NTAPI PsGetProcessWow64Process(PEPROCESS Process);
PVOID NTAPI PsGetProcessSectionBaseAddress(PEPROCESS Process);
PSTR NTAPI PsGetProcessImageFileName(PEPROCESS Process);
HANDLE NTAPI PsGetProcessInheritedFromUniqueProcessId(PEPROCESS Process);
PTEB NTAPI PsGetThreadTeb(PETHREAD Thread);
POBJECT_TYPE NTAPI ObGetObjectType(PVOID Object);
PVOID NTAPI RtlFindExportedRoutineByName(PVOID Base, PCSTR Name);
void NTAPI KeInitializeApc(PKAPC Apc, PKTHREAD Thread, int Environment, PKKERNEL_ROUTINE KernelRoutine,
    PKRUNDOWN_ROUTINE RundownRoutine, PKNORMAL_ROUTINE NormalRoutine, KPROCESSOR_MODE Mode, PVOID Context);
BOOLEAN NTAPI KeInsertQueueApc(PKAPC Apc, PVOID Argument1, PVOID Argument2, KPRIORITY Increment);
NT DriverEntry(PDRIVER_OBJECT DriverObject, PUNICODE_STRING RegistryPath);
