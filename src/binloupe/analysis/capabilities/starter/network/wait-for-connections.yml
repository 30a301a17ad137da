rule:
  meta:
    name: wait for connections
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Communication::Socket Communication::Start TCP Server [C0001.005]
    binloupe/term: listening socket
    binloupe/severity: info
  features:
    - or:
      - api: listen
      - api: accept
      - api: accept4
      - api: WSAAccept
      - api: AcceptEx
      - api: System.Net.Sockets.TcpListener::Start
      - api: System.Net.Sockets.Socket::Listen
      - api: net.(*ListenConfig).Listen
