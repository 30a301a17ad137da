rule:
  meta:
    name: use a mutex of the system
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Process::Create Mutex [C0042]
    binloupe/term: named mutex
    binloupe/severity: info
  features:
    - or:
      - api: CreateMutex
      - api: CreateMutexEx
      - api: OpenMutex
      - api: sem_open
      - api: System.Threading.Mutex::ctor
