rule:
  meta:
    name: list the processes
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Discovery::Process Discovery [T1057]
    binloupe/term: process enumeration
    binloupe/severity: info
  features:
    - or:
      - api: Process32First
      - api: EnumProcesses
      - api: WTSEnumerateProcesses
      - api: proc_listpids
      - api: proc_listallpids
      - api: System.Diagnostics.Process::GetProcesses
      - and:
        - api: opendir
        - string: "/proc"
