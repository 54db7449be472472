name: Space Explorer
description: Each space is a star system, and each task a mission that leaves a world on the chart.
view: map

theme:
  headings: mono
  corners: 4
  light: {background: "#edf3f9", surface: "#fbfdff", line: "#c9d9e8", text: "#0c1f33", muted: "#47607a", accent: "#00618a"}
  dark: {background: "#050a16", surface: "#0b1426", line: "#1d3050", text: "#dcecff", muted: "#8ba6c9", accent: "#56d8f5"}

words:
  now: Bridge
  chat: Comms
  worker: Mission
  workers: Missions
  triggers: Signals
  cards: Clearances
  memory: Archive
  spaces: Systems
  agents: Crew
  schedules: Launches
  usage: Fuel
  record: Star chart
  needs_you: Captain's attention
  under_way: In flight
  points: light years
  level: Rank
  achievements: Patches
  ready: on the pad
  running: in flight
  waiting: in orbit
  suspended: docked
  done: landed
  failed: lost
  stopped: aborted

items:
  - {task: build, name: Rescue, icon: "✚", points: 12}
  - {task: change, merged: true, name: Colony, icon: "◉", points: 10}
  - {task: change, name: Outpost, icon: "◎", points: 4}
  - {task: review, name: Flyby, icon: "☄", points: 3}
  - {task: research, name: Survey, icon: "✦", points: 2}

levels:
  - {name: Cadet, points: 0}
  - {name: Pilot, points: 10}
  - {name: Navigator, points: 50}
  - {name: Commander, points: 200}
  - {name: Captain, points: 1000}
  - {name: Admiral, points: 5000}

achievements:
  - {name: Lift-off, description: Land a mission., icon: "▲"}
  - {name: New world, description: Have a change merged., merged: true, icon: "◉"}
  - {name: Mayday answered, description: Mend three red builds., task: build, count: 3, icon: "✚"}
  - {name: Cartographer, description: Complete ten surveys., task: research, count: 10, icon: "✦"}
