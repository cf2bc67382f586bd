# Two N150 cards that are not wired to each other.
arch: {0: wormhole_b0, 1: wormhole_b0}
chips: {0: [0, 0, 0, 0], 1: [0, 0, 0, 0]}
chips_with_mmio: [{0: 0}, {1: 1}]
ethernet_connections: []
harvesting:
  0: {noc_translation: true, harvest_mask: 32}
  1: {noc_translation: true, harvest_mask: 32}
boards:
  - [{board_id: 0x100018000000001}, {board_type: n150}, {chips: [0]}]
  - [{board_id: 0x100018000000002}, {board_type: n150}, {chips: [1]}]
