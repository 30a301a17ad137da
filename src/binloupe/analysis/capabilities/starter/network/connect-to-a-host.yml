rule:
  meta:
    name: connect to a host
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Communication::Socket Communication::Connect Socket [C0001.004]
    binloupe/severity: info
  features:
    - or:
      - api: connect
      - api: WSAConnect
      - api: WSAConnectByName
      - api: System.Net.Sockets.Socket::Connect
      - api: System.Net.Sockets.TcpClient::Connect
      - api: net.(*Dialer).DialContext
