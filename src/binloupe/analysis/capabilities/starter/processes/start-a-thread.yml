rule:
  meta:
    name: start a thread
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Process::Create Thread [C0038]
    binloupe/severity: info
  features:
    - or:
      - api: CreateThread
      - api: _beginthread
      - api: _beginthreadex
      - api: pthread_create
      - api: thrd_create
      - api: System.Threading.Thread::Start
