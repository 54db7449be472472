name: Journal
description: The days as a narrative, on quiet paper.
view: journal

theme:
  font: serif
  corners: 2
  light: {background: "#f6f1e7", surface: "#fffcf5", line: "#e0d6c3", text: "#2b241b", muted: "#6a5e4c", accent: "#96391b"}
  dark: {background: "#191613", surface: "#221e19", line: "#3a332a", text: "#ede5d6", muted: "#b0a48f", accent: "#eda27b"}

words:
  now: Today
  chat: Letters
  worker: Task
  workers: Tasks
  triggers: Overheard
  cards: Decisions
  memory: Notebook
  schedules: Calendar
  usage: Accounts
  record: Journal
  needs_you: For your attention
  under_way: In hand

items:
  - {task: build, name: a red build}
  - {task: review, name: a review}
  - {task: change, name: a change}
  - {task: research, name: a question}
