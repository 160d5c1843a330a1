from django.urls import path

from consoleapp.letters import actions, api, causes, export, views

urlpatterns = [
    path("dead-letters", views.letters, name="letters"),
    path("dead-letters/causes/<int:pk>/note", causes.note, name="note-cause"),
    path("dead-letters/export", export.export, name="export"),
    path("dead-letters/<int:pk>", actions.letter, name="letter"),
    path("dead-letters/<int:pk>/redrive", actions.redrive, name="redrive"),
    path("dead-letters/<int:pk>/confirm-discard", actions.confirm_discard, name="confirm-discard"),
    path("dead-letters/<int:pk>/discard", actions.discard, name="discard"),
    path("dead-letters/<int:pk>/restore", actions.restore, name="restore"),
    path("dead-letters/<int:pk>/editor", actions.editor, name="editor"),
    path("dead-letters/<int:pk>/edit", actions.edit, name="edit"),
    path("dead-letters/<int:pk>/confirm-reset", actions.confirm_reset, name="confirm-reset"),
    path("dead-letters/<int:pk>/accept-reset", actions.accept_reset, name="accept-reset"),
]
routers = [("/dead-letters", api.router), ("/causes", causes.router)]
