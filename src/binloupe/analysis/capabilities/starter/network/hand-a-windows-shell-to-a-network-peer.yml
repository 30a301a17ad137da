rule:
  meta:
    name: hand a Windows shell to a network peer
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Execution::Command and Scripting Interpreter::Windows Command Shell [T1059.003]
    mbc:
      - Impact::Remote Access [B0022]
    binloupe/term: reverse shell, bind shell
    binloupe/severity: high
  features:
    - and:
      - api: WSASocket
      - api: CreateProcess
      - or:
        - api: connect
        - api: WSAConnect
        - api: accept
      - string: /(^|\\)(cmd|powershell)(\.exe)?$/i
