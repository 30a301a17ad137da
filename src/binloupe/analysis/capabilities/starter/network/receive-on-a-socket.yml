rule:
  meta:
    name: receive on a socket
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Communication::Socket Communication::Receive Data [C0001.006]
    binloupe/severity: info
  features:
    - or:
      - api: recv
      - api: recvfrom
      - api: recvmsg
      - api: WSARecv
      - api: WSARecvFrom
      - api: System.Net.Sockets.Socket::Receive
