rule:
  meta:
    name: act with another process's token
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Privilege Escalation::Access Token Manipulation::Token Impersonation/Theft [T1134.001]
    binloupe/term: token impersonation
    binloupe/severity: low
  features:
    - and:
      - api: OpenProcess
      - api: OpenProcessToken
      - or:
        - api: ImpersonateLoggedOnUser
        - api: SetThreadToken
        - api: CreateProcessWithTokenW
