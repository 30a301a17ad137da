rule:
  meta:
    name: send on a socket
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Communication::Socket Communication::Send Data [C0001.007]
    binloupe/severity: info
  features:
    - or:
      - api: send
      - api: sendto
      - api: sendmsg
      - api: WSASend
      - api: WSASendTo
      - api: System.Net.Sockets.Socket::Send
