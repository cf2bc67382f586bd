# One Wormhole chip, for TT-NN's mock cluster: the host code then never looks for a card.
arch: {0: wormhole_b0}
chips: {0: [0, 0, 0, 0]}
chips_with_mmio: [{0: 0}]
ethernet_connections: []
harvesting:
  0: {noc_translation: true, harvest_mask: 32}
boards:
  - [{board_id: 0x100018000000001}, {board_type: n150}, {chips: [0]}]
