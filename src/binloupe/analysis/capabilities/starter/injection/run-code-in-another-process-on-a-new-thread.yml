rule:
  meta:
    name: run code in another process on a new thread
    namespace: injection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Process Injection::Portable Executable Injection [T1055.002]
    mbc:
      - Defense Evasion::Process Injection [E1055]
    binloupe/term: remote thread injection
    binloupe/severity: high
  features:
    - and:
      - match: write into another process
      - or:
        - api: VirtualAllocEx
        - api: NtAllocateVirtualMemory
        - api: mach_vm_allocate
      - or:
        - api: CreateRemoteThread
        - api: CreateRemoteThreadEx
        - api: NtCreateThreadEx
        - api: RtlCreateUserThread
        - api: thread_create_running
