name: Quest
description: Tasks are quests. What gets done and merged earns XP, levels and trophies.
view: quests

theme:
  headings: serif
  corners: 12
  light: {background: "#f5f1fb", surface: "#ffffff", line: "#ded3ef", text: "#241a35", muted: "#635678", accent: "#6b2fc0"}
  dark: {background: "#150f20", surface: "#1f172e", line: "#382b50", text: "#f0e9fb", muted: "#ad9fc6", accent: "#c9a6ff"}

words:
  now: Camp
  chat: Tavern
  worker: Quest
  workers: Quests
  triggers: Rumours
  cards: Council
  memory: Lore
  spaces: Realms
  agents: Heroes
  schedules: Rituals
  usage: Treasury
  record: Quest log
  needs_you: Awaiting your word
  under_way: On the road
  points: XP
  achievements: Trophies
  ready: mustering
  running: questing
  waiting: resting
  done: complete
  failed: fallen
  stopped: abandoned

# A task is the first item that it fits.
items:
  - {task: build, merged: true, name: Dragon slain, icon: "⚔", points: 150}
  - {task: build, name: Dragon hunt, icon: "⚔", points: 60}
  - {task: change, merged: true, name: Relic won, icon: "♦", points: 100}
  - {task: change, name: Forging, icon: "⚒", points: 40}
  - {task: review, name: Trial, icon: "⚖", points: 30}
  - {task: research, name: Scouting, icon: "⚑", points: 20}

levels:
  - {name: Novice, points: 0}
  - {name: Apprentice, points: 100}
  - {name: Wayfarer, points: 300}
  - {name: Ranger, points: 800}
  - {name: Knight, points: 2000}
  - {name: Champion, points: 5000}
  - {name: Warden, points: 15000}
  - {name: Legend, points: 50000}

achievements:
  - {name: First steps, description: Complete a quest., icon: "⚑"}
  - {name: Into the vault, description: Have a change merged., merged: true, icon: "♦"}
  - {name: Dragon slayer, description: Mend three red builds., task: build, count: 3, icon: "⚔"}
  - {name: Fair judge, description: Complete five reviews., task: review, count: 5, icon: "⚖"}
  - {name: Night watch, description: Complete five quests that nobody asked for., unasked: true, count: 5, icon: "☾"}
  - {name: Hoard, description: Have fifty changes merged., merged: true, count: 50, icon: "♛"}
